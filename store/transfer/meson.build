store_sources += files('extract.c', 'intake.c', 'journal.c', 'local.c', 'removal.c', 'stream.c')
