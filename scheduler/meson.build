libraries += dependency('hwloc')
sources += files(
  'admission.c',
  'batching.c',
  'bell.c',
  'cgroup.c',
  'flight.c',
  'lane.c',
  'machine.c',
  'pool.c',
  'scheduler.c',
  'station.c',
)
