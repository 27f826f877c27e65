sources += files(
  'cache_folder.c',
  'cpu/cpu.c',
  'devices.c',
  'failover.c',
)
subdir('opencl')
subdir('openvino')
