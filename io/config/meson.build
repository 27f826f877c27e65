sources += files(
  'config.c',
  'constants.c',
  'document.c',
  'fields.c',
  'groups.c',
  'inliners.c',
  'inputs.c',
  'literal.c',
  'names.c',
  'node.c',
  'nodes.c',
  'operands.c',
  'variables.c',
  'write.c',
)
libraries += dependency('yaml-0.1')
