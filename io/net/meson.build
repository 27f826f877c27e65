sources += files(
  'address.c',
  'budget.c',
  'from_json.c',
  'listener.c',
  'token.c',
)
