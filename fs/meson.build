fs_sources = []
subdir('control')

fs_needs = [store, sqlite, fuse]
fs = declare_dependency(
  link_with: static_library('fs', fs_sources, dependencies: fs_needs),
  dependencies: fs_needs)
