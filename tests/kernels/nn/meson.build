unit_tests += ['kernels/nn/gemm']
unit_tests += ['kernels/nn/narrow']
