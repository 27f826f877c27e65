unit_tests += ['kernels/math/math']
unit_tests += ['kernels/math/softmax']
