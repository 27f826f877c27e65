sources += files('json.c', 'labels.c', 'loaded.c', 'safetensors.c')
subdir('data')
subdir('image')
subdir('onnx')
