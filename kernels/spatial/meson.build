sources += files('conv.c', 'depthwise.c')
simd_sources += files('depthwise_simd.c')
