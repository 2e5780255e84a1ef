/* The config file: lines of "option = value", for every command that takes the option or, under a
 * line "[command]", for that one. Under "[environment]" they set variables that are not set yet. */
#pragma once

#include "tools/cli/args.h"

#define DEFAULT_CONFIG "/etc/berthfs.conf"

/* Reads the file named by --config or $BERTHFS_CONFIG, or else the default if there is one. What
 * it sets counts as given before the command line. */
int config_apply(struct args *args);
