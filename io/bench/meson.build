sources += files(
  'generator.c',
  'local.c',
  'records.c',
  'remote.c',
  'workload.c',
)
