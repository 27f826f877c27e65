unit_tests += ['io/onnx/import']
