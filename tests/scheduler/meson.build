unit_tests += [
  'scheduler/batching',
  'scheduler/cgroup',
  'scheduler/scheduler',
]
