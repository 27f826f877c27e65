sources += files('ops.c')
sources += files('conv.c', 'sliding.c')
