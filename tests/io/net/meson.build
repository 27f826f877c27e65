unit_tests += [
  'io/net/address',
  'io/net/budget',
  'io/net/from_json',
]
