sources += files('passes.c', 'resample.c')
simd_sources += files('passes_simd.c')
