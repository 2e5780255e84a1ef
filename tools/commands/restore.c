#include "tools/cli/options.h"
#include "tools/cli/output.h"
#include "tools/history/report.h"

static int run(struct args *args)
{
    OWNED(volume) *volume = NULL;
    AUTO_VERSION version = {0};
    struct history_target target = args_history_target(args);
    const char *revision = args_operand(args, 1);

    TRY(args_open_volume(args, args_operand(args, 0), VOLUME_EXISTING, &volume));
    output_volume(volume);
    AUTO_FREE char *sentence = string_format("Restored %s", revision);
    int r = history_restore(volume, revision, &target, &version);
    return output_history_edit(&target, r, &version, "committed", sentence);
}

const struct command command_restore = {
    .name = "restore",
    .group = GROUP_HISTORY,
    .operands = "VOLUME REV",
    .summary = "roll a branch back, as a new version",
    .description = "Makes a new version with the files of REV. It copies no data, and the versions "
                   "in between stay in history, so a restore can be undone by another. REV 0 is "
                   "the empty volume.\n"
                   "Restoring a clean version makes a quarantined branch writable again.",
    .options = OPTIONS(WRITE_OPTIONS, ACCESS_OPTIONS),
    .examples = EXAMPLES({"berthfs restore ./vol before-upgrade", "go back to a snapshot"}),
    .run = run,
};
