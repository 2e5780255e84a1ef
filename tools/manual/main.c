/* Writes each file that it is given, choosing the content by the file's name. */
#include <fcntl.h>
#include <stdio.h>

#include "store/base/file.h"
#include "tools/manual/manual.h"

static const struct document {
    const char *name;
    void (*add)(struct buf *out);
} documents[] = {
    {"berthfs.1", man_add_overview},
    {"berthfs", completion_add_bash},
    {"_berthfs", completion_add_zsh},
    {"berthfs.fish", completion_add_fish},
};

static int compose(const char *name, struct buf *out)
{
    for (size_t i = 0; i < COUNT_OF(documents); i++) {
        if (!strcmp(name, documents[i].name)) {
            documents[i].add(out);
            return 0;
        }
    }
    for (const struct command *const *each = commands; *each; each++) {
        AUTO_FREE char *page = string_format("berthfs-%s.1", (*each)->name);
        if (!strcmp(name, page)) {
            man_add_command(out, *each);
            return 0;
        }
    }
    return fail(E_USAGE, "there is no document %s", name);
}

static int write_document(const char *path)
{
    AUTO_BUF text = {0};

    TRY(compose(basename(path), &text));
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (fd < 0)
        return fail_system("cannot create %s", path);
    return file_write(fd, text.data, text.size);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (write_document(argv[i]) < 0) {
            fprintf(stderr, "%s: %s\n", argv[0], error_message());
            return 1;
        }
    }
    return 0;
}
