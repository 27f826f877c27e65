unit_tests += ['api/library']
