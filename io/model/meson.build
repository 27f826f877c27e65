sources += files('build.c', 'checkpoint.c', 'classifier.c', 'embedding.c', 'folder.c', 'layout.c')
