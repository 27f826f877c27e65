sources += files('conv.c', 'depthwise.c', 'pool.c', 'resample.c', 'spread.c')
simd_sources += files('depthwise_simd.c')
