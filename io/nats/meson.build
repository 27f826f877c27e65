sources += files(
  'calls.c',
  'consumer.c',
  'declared.c',
  'jobs.c',
  'message.c',
  'names.c',
  'questions.c',
  'receipt.c',
  'requests.c',
  'server.c',
  'setup.c',
)

nats = dependency('libnats', required: get_option('nats'))
libraries += nats
sources += nats.found() ? files('link.c', 'native.c') : files('link_absent.c')
