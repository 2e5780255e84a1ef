#include "tools/cli/options.h"
#include "tools/cli/output.h"
#include "tools/history/report.h"

static const struct option_spec option_keep_both = {
    .name = "keep-both",
    .help = "where both changed a path, keep NAME's side as PATH.conflict-VERSION",
};

static int run(struct args *args)
{
    OWNED(volume) *volume = NULL;
    AUTO_VERSION version = {0};
    SCOPED(strings_release) struct strings conflicts = {0};
    struct history_target target = args_history_target(args);
    const char *revision = args_operand(args, 1);

    TRY(args_open_volume(args, args_operand(args, 0), VOLUME_EXISTING, &volume));
    output_volume(volume);
    AUTO_FREE char *sentence = string_format("Merged %s", revision);
    int r = history_merge(volume, revision, args_flag(args, &option_keep_both), &target, &version,
                          &conflicts);
    output_set("conflicts", text_json_list(&conflicts));
    for (size_t i = 0; i < conflicts.count; i++)
        TRY(output_line("conflict  %s", conflicts.items[i]));
    return output_history_edit(&target, r, &version, "merged", sentence);
}

const struct command command_merge = {
    .name = "merge",
    .group = GROUP_HISTORY,
    .operands = "VOLUME NAME",
    .summary = "bring the changes of one branch into another",
    .description = "Merges a branch, snapshot or version into the branch that --branch names, path "
                   "by path; the contents of a file are never merged. If both sides changed a "
                   "path, it names those paths, changes nothing and exits with 4. NAME itself "
                   "stays as it is.",
    .options = OPTIONS(&option_keep_both, WRITE_OPTIONS, ACCESS_OPTIONS),
    .examples = EXAMPLES({"berthfs merge ./vol rescue/7", "take in work that lost a race"}),
    .run = run,
};
