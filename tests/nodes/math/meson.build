unit_tests += ['nodes/math/planning', 'nodes/math/teams']
