sources += files(
  'bottleneck.c',
  'build.c',
  'figures.c',
  'histograms.c',
  'history.c',
  'json.c',
  'metrics.c',
  'plans.c',
  'process.c',
  'timeline.c',
  'trends.c',
)
