/* Help for people, from the commands' descriptions. */
#pragma once

#include "store/base/buf.h"
#include "tools/cli/command.h"

struct help_row {
    const char *term;
    const char *meaning;
};

/* What the overview and the main man page both say. The lists end with a row of NULLs. */
extern const char help_tagline[];
extern const char help_operands[];
extern const struct help_row help_exit_statuses[];

void help_add_overview(struct buf *out);
void help_add_command(struct buf *out, const struct command *command);
/* "-m, --message TEXT" */
void help_add_option_term(struct buf *out, const struct option_spec *option);
/* Adds a line a form: "mount VOLUME DIR [options]". */
void help_usages(const struct command *command, struct strings *lines);
