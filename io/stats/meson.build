sources += files(
  'figures.c',
  'histograms.c',
  'json.c',
  'metrics.c',
  'process.c',
  'timeline.c',
)
