#include "tools/commands/diff_versions.h"

#include "tools/cli/output.h"
#include "tools/files/changing.h"
#include "tools/files/reading.h"
#include "tools/history/report.h"

static int compare(struct blobs *blobs, const struct version *from, const struct version *to)
{
    struct change_counts counts;
    AUTO_TREE before = {0};
    AUTO_TREE after = {0};

    TRY(tree_load(blobs, &from->root, &before));
    TRY(tree_load(blobs, &to->root, &after));
    return print_changes(blobs, &before, &after, &counts);
}

int diff_of_versions(struct args *args)
{
    const char *second = args_operand(args, 2);
    OWNED(volume) *volume = NULL;
    AUTO_VERSION from = {0};
    AUTO_VERSION to = {0};

    TRY(args_open_volume(args, args_operand(args, 0), VOLUME_EXISTING, &volume));
    TRY(volume_resolve(volume, args_operand(args, 1), &from));
    TRY(volume_resolve(volume, second ? second : args_revision(args), &to));
    output_volume(volume);
    output_set("from_version", json_integer((json_int_t)from.number));
    output_set("to_version", json_integer((json_int_t)to.number));
    int r = compare(volume_blobs(volume), &from, &to);

    return unless_collected(volume, &to, unless_collected(volume, &from, r));
}
