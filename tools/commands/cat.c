#include "store/transfer/stream.h"
#include "store/tree/path.h"
#include "tools/cli/output.h"
#include "tools/files/reading.h"

static int print_bytes(void *context, struct slice bytes)
{
    return output_bytes(bytes);
}

static int find_file(struct reading *reading, const char *operand, struct entry *file)
{
    TRY(path_clean(operand, &reading->path));
    TRY(tree_find(reading->blobs, &reading->tree, buf_string(&reading->path), file));
    uint32_t mode = file->attrs.mode ? file->attrs.mode : S_IFDIR;

    if (S_ISLNK(mode))
        return fail(ELOOP, "%s is a symlink to %s", operand, buf_string(&file->bytes));
    if (!S_ISREG(mode))
        return fail(S_ISDIR(mode) ? EISDIR : EINVAL, "%s is a %s, not a file", operand,
                    entry_type_name(mode));
    return 0;
}

/* Prints nothing unless every path is a file. */
static int print_files(struct reading *reading)
{
    const struct strings *operands = &reading->args->operands;
    AUTO_ENTRY file = {0};

    for (size_t i = 1; i < operands->count; i++)
        TRY(find_file(reading, operands->items[i], &file));
    for (size_t i = 1; i < operands->count; i++) {
        TRY(find_file(reading, operands->items[i], &file));
        int r = stream_file(reading->blobs, &file, print_bytes, NULL);

        if (r < 0)
            return fail_within(r, "%s", operands->items[i]);
    }
    return 0;
}

static int run(struct args *args)
{
    return read_version(args, NULL, print_files);
}

const struct command command_cat = {
    .name = "cat",
    .group = GROUP_FILES,
    .operands = "VOLUME PATH...",
    .summary = "print files from a volume",
    .description = "Writes the bytes of files to standard output, each checked against its hash "
                   "first. Follows no symlink.",
    .options = OPTIONS(READ_OPTIONS, &option_key_file, &option_timeout),
    .examples = EXAMPLES({"berthfs cat ./vol notes.txt --at 3", "read a file as it once was"}),
    .run = run,
};
