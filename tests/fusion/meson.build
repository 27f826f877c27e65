unit_tests += ['fusion/self_check']
unit_tests += ['fusion/planner']
