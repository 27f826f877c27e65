sources += files(
  'generator.c',
  'local.c',
  'remote.c',
  'workload.c',
)
