store_sources += files(
  'census.c', 'compare.c', 'descent.c', 'diff.c', 'editor.c', 'identity.c', 'merge.c', 'path.c',
  'prune.c', 'tree.c', 'walk.c')
