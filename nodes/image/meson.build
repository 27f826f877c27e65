sources += files('decode_image.c', 'framing.c', 'normalize_image.c', 'ops.c', 'resize_image.c')
