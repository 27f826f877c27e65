unit_tests += [
  'engine/basics',
  'engine/dim',
  'engine/executor',
  'engine/histogram',
  'engine/ring',
  'engine/tensor',
]
unit_tests += ['engine/buffer']
