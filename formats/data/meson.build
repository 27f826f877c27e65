sources += files(
  'feed.c',
  'lines.c',
  'npy_header.c',
  'npy_read.c',
  'npy_write.c',
  'number.c',
)
