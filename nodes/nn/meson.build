sources += files('ops.c')
sources += files('gelu.c', 'layer_norm.c', 'pool.c', 'softmax.c')
