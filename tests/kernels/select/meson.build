unit_tests += ['kernels/select/top_k']
