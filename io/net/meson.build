sources += files(
  'address.c',
  'budget.c',
)
