unit_tests += ['io/stats/history']
