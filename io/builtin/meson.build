builtin_configs = []
foreach name : ['bert', 'bert-classifier', 'bert-dense', 'bert-layer', 'bert-norm', 'bert-silu']
  builtin_configs += meson.project_source_root() / 'configs' / name + '.yaml'
endforeach

sources += files('families.c', 'files.c')
sources += custom_target('builtin_files', input: builtin_configs, output: 'table.c', capture: true,
                         command: [find_program('python3'), files('embed.py'), '@INPUT@'])
