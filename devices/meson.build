sources += files(
  'cpu/cpu.c',
  'devices.c',
  'failover.c',
)
subdir('opencl')
subdir('openvino')
