unit_tests += ['kernels/nn/gemm']
