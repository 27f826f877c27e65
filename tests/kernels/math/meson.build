unit_tests += ['kernels/math/math']
