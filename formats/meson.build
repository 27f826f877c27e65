sources += files('json.c', 'safetensors.c')
subdir('data')
subdir('onnx')
