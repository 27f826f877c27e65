sources += files(
  'evaluate.c',
  'load.c',
  'plan.c',
  'report.c',
  'report_bridges.c',
  'report_devices.c',
  'report_dot.c',
  'report_fusion.c',
  'report_text.c',
  'report_tuning.c',
)
subdir('library')
