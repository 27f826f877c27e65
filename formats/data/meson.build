sources += files(
  'feed.c',
  'lines.c',
)
