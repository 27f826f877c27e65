sources += files(
  'generator.c',
  'local.c',
  'nats.c',
  'records.c',
  'remote.c',
  'target.c',
  'workload.c',
)
