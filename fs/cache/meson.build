fs_sources += files('ballast.c', 'child.c', 'database.c', 'node.c', 'piece.c', 'place.c',
  'spool.c', 'staged.c', 'state.c')
