unit_tests += [
  'io/net/address',
  'io/net/budget',
]
