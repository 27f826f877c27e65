sources += files('keys.c', 'loops.c', 'sort.c', 'top_k.c')
simd_sources += files('loops_simd.c')
