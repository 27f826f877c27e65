sources += files('ops.c')
