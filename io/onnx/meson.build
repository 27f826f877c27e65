sources += files(
  'adaptors.c',
  'body.c',
  'condition.c',
  'inline.c',
  'load.c',
  'model.c',
  'spatial.c',
  'step.c',
  'survey.c',
)
subdir('layers')
