sources += files(
  'cpu/cpu.c',
  'devices.c',
)
