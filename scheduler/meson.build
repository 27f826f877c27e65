libraries += dependency('hwloc')
sources += files(
  'admission.c',
  'batching.c',
  'cgroup.c',
  'flight.c',
  'lane.c',
  'machine.c',
  'pool.c',
  'scheduler.c',
  'station.c',
)
