unit_tests += [
  'io/rpc/codec',
  'io/rpc/scan',
  'io/rpc/topic',
]
