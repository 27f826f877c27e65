sources += files('dynamic.c', 'linear.c', 'matmul_integer.c', 'ops.c')
