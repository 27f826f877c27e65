sources += files('ops.c')
sources += files('gelu.c', 'layer_norm.c', 'pool.c', 'softmax.c')
sources += files('selection.c', 'top_k.c')
sources += files('linear.c', 'matmul.c', 'weights.c')
