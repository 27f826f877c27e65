unit_tests += [
  'scheduler/batching',
  'scheduler/cgroup',
  'scheduler/heap',
  'scheduler/pressure',
  'scheduler/scheduler',
]
