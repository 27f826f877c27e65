sources += files('conv.c', 'depthwise.c', 'interpolate.c', 'pool.c', 'spread.c')
simd_sources += files('depthwise_simd.c')
