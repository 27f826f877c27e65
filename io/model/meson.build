sources += files('build.c', 'card.c', 'checkpoint.c', 'classifier.c', 'embedding.c', 'folder.c', 'images.c',
                 'layout.c')
