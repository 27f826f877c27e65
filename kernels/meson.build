sources += files('cpu.c')
subdir('copy')
subdir('math')
subdir('nn')
