unit_tests += [
  'engine/basics',
  'engine/dim',
  'engine/executor',
  'engine/histogram',
  'engine/log',
  'engine/ring',
  'engine/tensor',
]
unit_tests += ['engine/buffer']
