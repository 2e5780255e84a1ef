/* Man pages and shell completions, written at build time from the commands' descriptions. */
#pragma once

#include "store/base/buf.h"
#include "tools/cli/command.h"

void man_add_overview(struct buf *out);
void man_add_command(struct buf *out, const struct command *command);

void completion_add_bash(struct buf *out);
void completion_add_zsh(struct buf *out);
void completion_add_fish(struct buf *out);
