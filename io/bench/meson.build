sources += files(
  'generator.c',
  'histogram.c',
  'local.c',
  'remote.c',
  'workload.c',
)
