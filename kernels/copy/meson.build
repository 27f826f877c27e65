sources += files('copy.c', 'loops.c', 'take.c')
simd_sources += files('loops_simd.c', 'transpose_simd.c')
