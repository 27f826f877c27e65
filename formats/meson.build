sources += files('json.c', 'labels.c', 'safetensors.c')
subdir('data')
subdir('image')
subdir('onnx')
