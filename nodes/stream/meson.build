sources += files('branches.c', 'ops.c', 'rate_limit.c', 'state.c', 'window.c')
