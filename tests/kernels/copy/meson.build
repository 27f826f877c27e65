unit_tests += ['kernels/copy/copy', 'kernels/copy/loops']
