unit_tests += ['kernels/spatial/conv']
