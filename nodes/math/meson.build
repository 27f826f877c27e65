sources += files(
  'arithmetic.c',
  'broadcast.c',
  'cast.c',
  'cum_sum.c',
  'elementwise.c',
  'fold.c',
  'logic.c',
  'ops.c',
  'reduce.c',
  'step.c',
  'unary.c',
)
