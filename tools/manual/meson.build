install_man('mount.berthfs.8')

if not meson.can_run_host_binaries()
  subdir_done()
endif

write_manual = executable('write-manual', 'main.c', 'man.c', 'completion.c',
                          link_with: cli, dependencies: [fs, archive])

pages = ['berthfs.1']
foreach name : commands
  pages += 'berthfs-@0@.1'.format(name)
endforeach
custom_target('man-pages', output: pages, command: [write_manual, '@OUTPUT@'],
              install: true, install_dir: get_option('mandir') / 'man1')

# Debian's zsh looks in vendor-completions under /usr, and in site-functions under /usr/local.
zsh_folder = 'site-functions'
if get_option('prefix') == '/usr' and import('fs').exists('/etc/debian_version')
  zsh_folder = 'vendor-completions'
endif
data = get_option('datadir')
custom_target('completions', output: ['berthfs', '_berthfs', 'berthfs.fish'],
              command: [write_manual, '@OUTPUT@'], install: true,
              install_dir: [data / 'bash-completion/completions', data / 'zsh' / zsh_folder,
                            data / 'fish/vendor_completions.d'])
