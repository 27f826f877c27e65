sources += files('exif.c', 'picture.c', 'preprocessor.c')

codecs = [
  dependency('libturbojpeg', required: get_option('images')),
  dependency('spng', required: get_option('images')),
]
if codecs[0].found() and codecs[1].found()
  libraries += codecs
  sources += files('jpeg.c', 'png.c')
else
  sources += files('codecs_absent.c')
endif
