unit_tests += ['nodes/nn/products']
