#include "tools/cli/help.h"
#include "tools/cli/args.h"
#include "tools/cli/output.h"

static int run(struct args *args)
{
    const struct command *command = NULL;
    AUTO_BUF text = {0};

    if (args_operand(args, 0)) {
        TRY(command_find(args_operand(args, 0), &command));
        help_add_command(&text, command);
    } else {
        help_add_overview(&text);
    }
    return output_bytes(buf_slice(&text));
}

const struct command command_help = {
    .name = "help",
    .group = GROUP_OPERATING,
    .operands = "[COMMAND]",
    .summary = "list the commands, or explain one",
    .description = "Lists the commands, or shows the operands, options and examples of one.",
    .examples = EXAMPLES({"berthfs help mount", "see the options of mount"}),
    .run = run,
};
