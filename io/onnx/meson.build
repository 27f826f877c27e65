sources += files(
  'adaptors.c',
  'body.c',
  'condition.c',
  'halves.c',
  'inline.c',
  'load.c',
  'model.c',
  'old_forms.c',
  'quantised.c',
  'spatial.c',
  'step.c',
  'survey.c',
)
subdir('layers')
