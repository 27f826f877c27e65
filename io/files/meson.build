libraries += cc.find_library('csv', has_headers: ['csv.h'])
sources += files(
  'compare.c',
  'convert.c',
  'csv.c',
  'draft.c',
  'folder.c',
  'inputs.c',
  'jsonl.c',
  'output.c',
  'readers.c',
  'records.c',
  'stream.c',
)
