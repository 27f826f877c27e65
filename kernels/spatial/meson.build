sources += files('conv.c', 'conv_check.c', 'conv_weights.c', 'depthwise.c', 'winograd.c', 'winograd_kernels.c')
sources += files('blocked.c', 'blocked_weights.c')
sources += files('interpolate.c', 'pool.c', 'spread.c')
simd_sources += files('depthwise_simd.c', 'winograd_kernels_simd.c')
