sources += files('call.c', 'plugin.c', 'table.c')
