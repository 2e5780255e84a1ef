store_sources += files('record.c')
