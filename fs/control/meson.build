fs_sources += files(
  'channel.c', 'child.c', 'client.c', 'flush.c', 'holders.c', 'mountpoint.c', 'runtime.c',
  'server.c')
