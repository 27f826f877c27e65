sources += files('ops.c', 'sliding.c')
sources += files('conv.c', 'conv_transpose.c', 'filters.c')
sources += files('batch_norm.c', 'blocked_conv.c', 'blocks.c', 'global_pools.c', 'pools.c', 'resize.c')
