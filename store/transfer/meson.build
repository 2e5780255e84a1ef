store_sources += files(
  'extract.c', 'intake.c', 'journal.c', 'local.c', 'removal.c', 'secrets.c', 'stream.c', 'sums.c',
  'workspace_state.c')
