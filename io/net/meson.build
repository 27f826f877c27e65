sources += files(
  'address.c',
  'budget.c',
  'from_json.c',
  'token.c',
)
