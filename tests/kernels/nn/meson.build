unit_tests += ['kernels/nn/attention']
unit_tests += ['kernels/nn/gemm']
unit_tests += ['kernels/nn/narrow']
unit_tests += ['kernels/nn/integer']
