store_sources += files(
  'compare.c', 'descent.c', 'diff.c', 'path.c', 'tree.c', 'walk.c')
