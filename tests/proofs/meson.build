starved_link_args = ['-Wl,--wrap=main'] + linker
executable('starved', 'starved.c', objects: sluice.extract_all_objects(recursive: false),
           dependencies: core, link_args: starved_link_args)
executable('starved_embed', 'starved.c', '../../examples/embed.c',
           include_directories: public_headers, dependencies: core, link_args: starved_link_args)

# test_interleavings.py builds these itself. This gives clang-tidy their flags.
static_library('explorer', 'explorer.c', 'pool_scene.c', 'ring_scene.c', 'stand_ins.c',
               include_directories: root, build_by_default: false)
