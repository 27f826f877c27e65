unit_tests += [
  'scheduler/batching',
  'scheduler/cgroup',
  'scheduler/heap',
  'scheduler/placement',
  'scheduler/pressure',
  'scheduler/scheduler',
]
