unit_tests += ['kernels/image/passes']
