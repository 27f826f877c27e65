sources += files(
  'check.c',
  'endpoints.c',
  'errand.c',
  'intake.c',
  'jetstream.c',
  'kinds.c',
  'outlet.c',
  'sink_file.c',
  'sink_stdout.c',
  'source_file.c',
  'source_stdin.c',
  'source_wav.c',
)
