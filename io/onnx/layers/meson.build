sources += files('attention.c', 'table.c')
