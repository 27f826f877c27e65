sources += files(
  'address.c',
  'budget.c',
  'token.c',
)
