sources += files(
  'feed.c',
  'lines.c',
  'npy_header.c',
  'npy_read.c',
  'npy_write.c',
  'number.c',
  'page.c',
)

sndfile = dependency('sndfile', required: get_option('sound'))
libraries += sndfile
sources += files(sndfile.found() ? 'sound.c' : 'sound_absent.c')
