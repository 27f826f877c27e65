# msgpack-c took that name for pkg-config in version 6.
libraries += dependency('msgpack-c', 'msgpack')

sources += files(
  'auth.c',
  'call.c',
  'catalog.c',
  'client.c',
  'connection.c',
  'decode.c',
  'encode.c',
  'inbox.c',
  'methods.c',
  'object.c',
  'outbox.c',
  'peek.c',
  'scan.c',
  'server.c',
  'streams.c',
  'subscribe.c',
  'topic.c',
  'value.c',
)
