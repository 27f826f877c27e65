sources += files('attention.c')
sources += files('gemm.c', 'gemm_dnnl.c', 'gemm_kernels.c', 'gemm_own.c', 'onednn.c')
sources += files('gemm_tuning.c')
simd_sources += files('gemm_kernels_simd.c')
