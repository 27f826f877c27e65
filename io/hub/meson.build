sources += files(
  'cache.c',
  'client.c',
  'download.c',
  'hub.c',
  'needs.c',
  'progress.c',
)
libraries += [dependency('libcurl'), dependency('libcrypto')]
