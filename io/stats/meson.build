sources += files(
  'figures.c',
  'json.c',
  'metrics.c',
)
