onnx_schema = get_option('onnx_proto')
onnx_generated = custom_target('onnx.pb-c',
  input: onnx_schema,
  output: ['onnx.pb-c.c', 'onnx.pb-c.h'],
  command: [find_program('protoc-c'), '--proto_path', import('fs').parent(onnx_schema),
            '--c_out', '@OUTDIR@', onnx_schema])
protobuf = dependency('libprotobuf-c')

sources += onnx_generated[0]
libraries += declare_dependency(sources: onnx_generated[1], dependencies: protobuf)

sources += files(
  'file.c',
  'outline.c',
  'source.c',
  'tensor.c',
)
