unit_tests += ['io/bench/histogram']
