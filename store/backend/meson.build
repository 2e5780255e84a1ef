store_sources += files('backend.c', 'directory.c', 'directory_put.c')
