sources += files('build.c', 'classifier.c', 'embedding.c', 'folder.c', 'layout.c')
