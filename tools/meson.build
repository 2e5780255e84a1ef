# Each name is a file commands/NAME.c that defines command_NAME. Help lists them in this order.
commands = []
# What several commands share.
command_sources = []

# Mounts

# Files

# History

# Upkeep

# Operating
commands += ['help']

each_command = ''
foreach name : commands
  command_sources += files('commands' / name + '.c')
  each_command += ' X(@0@)'.format(name)
endforeach

cli_sources = files(
  'cli/args.c', 'cli/command.c', 'cli/help.c', 'cli/interrupt.c', 'cli/open.c', 'cli/options.c',
  'cli/output.c', 'cli/parse.c', 'cli/progress.c', 'cli/suggest.c')
cli = static_library('cli', cli_sources, command_sources,
                     c_args: '-DEACH_COMMAND=' + each_command, dependencies: [fs, archive])

berthfs = executable('berthfs', 'main.c', link_with: cli, dependencies: [fs, archive], install: true)
