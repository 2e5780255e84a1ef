#include "tests/unit/tree/trees.h"

#include <setjmp.h>
#include <stdarg.h>

#include "store/base/table.h"
#include "store/format/content.h"
#include "store/tree/walk.h"
#include "tests/unit/backend/faulty.h"
#include "tests/unit/backend/ram.h"

#undef fail
#include <cmocka.h>

static void must(int r)
{
    if (r < 0)
        fail_msg("%s", error_message());
}

static void open_writer(struct grove *grove)
{
    grove->blobs = blobs_new(grove->backend, NULL);
    grove->writer = writer_new(grove->blobs, 1);
}

struct grove grove_new(void)
{
    OWNED(ram_store) *store = ram_store_new();
    struct grove grove = {faulty_new(ram_backend_new(store, "")), .inodes = {2, UINT32_MAX}};

    open_writer(&grove);
    return grove;
}

void grove_release(struct grove *grove)
{
    writer_free(grove->writer);
    blobs_free(grove->blobs);
    backend_free(grove->backend);
}

void grove_go_cold(struct grove *grove)
{
    must(writer_flush(grove->writer));
    writer_free(grove->writer);
    blobs_free(grove->blobs);
    open_writer(grove);
    faulty_reset_counts(grove->backend);
}

static int take_step(struct writer *writer, struct tree_editor *editor, char *step)
{
    char *at = strrchr(step, '@');
    struct timespec time = {at ? strtol(at + 1, NULL, 10) : 0};
    AUTO_ENTRY entry = {{.mode = S_IFDIR | 0755, .atime = time, .mtime = time, .ctime = time}};

    if (at)
        *at = '\0';
    char *mark = step + strcspn(step, "=>:");
    char kind = *mark;

    *mark = '\0';
    if (step[0] == '-')
        return tree_editor_remove(editor, step + 1);
    if (kind == ':')
        return tree_editor_link(editor, mark + 1, step);
    if (kind == '>') {
        entry.attrs.mode = S_IFLNK | 0777;
        buf_set(&entry.bytes, slice_of_string(mark + 1));
    } else if (kind == '=') {
        OWNED(content_editor) *content = content_editor_new(writer, NULL);

        entry.attrs.mode = S_IFREG | 0644;
        TRY(content_editor_write(content, 0, slice_of_string(mark + 1)));
        TRY(content_editor_finish(content, strlen(mark + 1), &entry));
    }
    return tree_editor_put(editor, step, &entry);
}

void trees_edit(struct writer *writer, struct inode_range *inodes, struct tree *tree,
                const char *steps)
{
    OWNED(tree_editor) *editor = tree_editor_new(writer, tree, inodes);
    AUTO_FREE char *text = string_copy(steps);

    for (char *rest = text, *step; (step = strsep(&rest, " "));) {
        if (*step)
            must(take_step(writer, editor, step));
    }
    must(tree_editor_finish(editor, tree));
}

struct tally {
    struct blobs *blobs;
    const struct tree *tree;
    struct table names; /* of each inode */
    uint64_t linked_names;
    uint64_t linked_inodes;
};

static int tally_path(void *context, const char *path, const struct entry *entry)
{
    struct tally *tally = context;
    uint64_t seen = ++table_add(&tally->names, entry->attrs.ino)->number;
    AUTO_ENTRY linked = {0};

    if (links_find(tally->blobs, &tally->tree->links, entry->attrs.ino, &linked) == 0) {
        tally->linked_names++;
        tally->linked_inodes += seen == linked.attrs.links;
    }
    if (seen > entry->attrs.links)
        fail_msg("the inode of %s has more names than it counts", path);
    return 0;
}

void trees_check(struct blobs *blobs, const struct tree *tree)
{
    struct tally tally = {blobs, tree};

    must(tree_walk(blobs, tree, &(struct walk){.visit = tally_path, .context = &tally}));
    table_release(&tally.names);
    assert_int_equal(tally.linked_inodes, tree->links.totals.items);
    assert_int_equal(tally.linked_names, tree->root.map.totals.linked);
}

struct listing {
    struct blobs *blobs;
    struct buf text;
};

static int list_path(void *context, const char *path, const struct entry *entry)
{
    struct listing *listing = context;
    struct buf *text = &listing->text;
    size_t size = entry->attrs.size;

    if (!*path)
        return 0;
    buf_printf(text, "%s%s", text->size ? " " : "", path);
    if (!S_ISREG(entry->attrs.mode)) {
        buf_printf(text, "%s%s", S_ISDIR(entry->attrs.mode) ? "/" : ">", buf_string(&entry->bytes));
        return 0;
    }
    buf_add(text, "=", 1);
    return content_read(listing->blobs, entry, 0, size, buf_extend(text, size));
}

void trees_expect(struct blobs *blobs, const struct tree *tree, const char *expected)
{
    struct listing listing = {blobs};

    trees_check(blobs, tree);
    must(tree_walk(blobs, tree, &(struct walk){.visit = list_path, .context = &listing}));
    assert_string_equal(buf_string(&listing.text), expected);
    buf_release(&listing.text);
}
