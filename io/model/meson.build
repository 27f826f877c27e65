sources += files('build.c', 'embedding.c', 'folder.c', 'layout.c')
