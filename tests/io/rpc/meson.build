unit_tests += [
  'io/rpc/address',
  'io/rpc/budget',
  'io/rpc/codec',
  'io/rpc/scan',
  'io/rpc/topic',
]
