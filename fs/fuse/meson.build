fs_sources += files('connection.c', 'handlers.c', 'loop.c', 'mapped.c')
