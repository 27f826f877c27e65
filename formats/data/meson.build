libraries += cc.find_library('csv', has_headers: ['csv.h'])
sources += files(
  'csv.c',
  'csv_widen.c',
  'feed.c',
  'json_line.c',
  'lines.c',
  'listing.c',
  'npy_header.c',
  'npy_read.c',
  'npy_write.c',
  'number.c',
  'number_read.c',
  'page.c',
)

sndfile = dependency('sndfile', required: get_option('sound'))
libraries += sndfile
sources += files(sndfile.found() ? 'sound.c' : 'sound_absent.c')
