subdir('data')
subdir('onnx')
