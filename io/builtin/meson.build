embed = [find_program('python3'), files('embed.py')]

builtin_configs = []
foreach name : [
  'bert', 'bert-classifier', 'bert-dense', 'bert-head', 'bert-layer', 'bert-norm', 'bert-silu',
  'bert-stack', 'distilbert', 'distilbert-classifier', 'roberta', 'roberta-classifier',
  'resnet', 'resnet-basic', 'resnet-block', 'resnet-bottleneck', 'resnet-conv', 'vit', 'vit-layer',
]
  builtin_configs += meson.project_source_root() / 'configs' / name + '.yaml'
endforeach

sources += files('families.c', 'files.c')
sources += custom_target('builtin_files', input: builtin_configs, output: 'table.c', capture: true,
                         command: [embed, 'sl_builtin_files', '@INPUT@'])
