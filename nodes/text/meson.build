sources += files('ops.c', 'pad.c')
