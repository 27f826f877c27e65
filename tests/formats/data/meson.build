unit_tests += [
  'formats/data/lines',
  'formats/data/listing',
  'formats/data/npy',
  'formats/data/number',
]
