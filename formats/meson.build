sources += files('json.c')
subdir('data')
subdir('onnx')
