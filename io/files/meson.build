libraries += cc.find_library('csv', has_headers: ['csv.h'])
sources += files(
  'columns.c',
  'compare.c',
  'convert.c',
  'csv.c',
  'draft.c',
  'folder.c',
  'inputs.c',
  'jsonl.c',
  'output.c',
  'pump.c',
  'readers.c',
  'records.c',
  'stream.c',
  'wav.c',
)
