# For each target, its sources beside NAME.c.
fuzz_targets = {
  'http': ['serving.c', 'text_mutator.c'],
  'npy': ['text_mutator.c'],
  'onnx': ['protobuf_mutator.c'],
  'picture': [],
  'pipeline': ['text_mutator.c'],
  'safetensors': ['text_mutator.c'],
  'socket': ['serving.c'],
  'table': ['text_mutator.c'],
  'tokenizer': ['text_mutator.c'],
}
fences = {'pipeline': '-Wl,--wrap=sl_read_path,--wrap=sl_plugin_load,--wrap=sl_hub_fetch,--wrap=sl_device_find'}

here = meson.current_source_dir()
fuzz_args = '-DSL_FUZZ_FOLDER="@0@"'.format(here)
headers = core.partial_dependency(compile_args: true, includes: true, sources: true)
fuzz_support = static_library('fuzz', 'fuzz.c', c_args: fuzz_args, dependencies: headers)
# tests/fuzz/run configures such a build.
with_libfuzzer = '-fsanitize=fuzzer-no-link' in get_option('c_args')
replay = static_library('replay', 'replay.c', dependencies: [headers, cmocka])

foreach name, more : fuzz_targets
  program = executable(
    name, name + '.c', more, c_args: fuzz_args, dependencies: [core, cmocka],
    link_whole: with_libfuzzer ? fuzz_support : [fuzz_support, replay], link_with: support,
    link_args: [linker, fences.get(name, []), with_libfuzzer ? '-fsanitize=fuzzer' : []])
  if not with_libfuzzer
    test('fuzz_' + name, program, args: here / 'corpus' / name / '*', timeout: 300,
         env: {'GOMP_SPINCOUNT': '5000'})
  endif
endforeach
