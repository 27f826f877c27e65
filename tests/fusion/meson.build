unit_tests += ['fusion/planner']
