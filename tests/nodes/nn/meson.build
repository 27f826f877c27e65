unit_tests += ['nodes/nn/products']
unit_tests += ['nodes/nn/selection']
