subdir('csi')

configure_file(
  input: 'systemd/berthfs@.service.in',
  output: 'berthfs@.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: 'lib/systemd/system')
