unit_tests += ['nodes/tensor/planning', 'nodes/tensor/views']
