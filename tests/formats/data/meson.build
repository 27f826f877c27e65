unit_tests += [
  'formats/data/lines',
  'formats/data/npy',
  'formats/data/number',
]
