fs_sources += files('background.c', 'connection.c', 'handlers.c', 'loop.c', 'mapped.c', 'pages.c')
