sources += files('convert.c', 'elementwise.c', 'norm.c', 'reduce.c', 'softmax.c')
simd_sources += files('elementwise_simd.c', 'norm_simd.c', 'reduce_simd.c', 'softmax_simd.c')
