unit_tests += ['formats/onnx/file']
