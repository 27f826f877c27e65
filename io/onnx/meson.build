sources += files(
  'adaptors.c',
  'attention.c',
  'body.c',
  'inline.c',
  'load.c',
  'model.c',
  'step.c',
  'survey.c',
)
