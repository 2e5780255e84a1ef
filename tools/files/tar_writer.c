#include <archive.h>
#include <archive_entry.h>
#include <locale.h>

#include "store/base/file.h"
#include "store/base/table.h"
#include "store/base/text.h"
#include "store/format/xattrs.h"
#include "store/transfer/journal.h"
#include "store/transfer/stream.h"
#include "store/transfer/sums.h"
#include "tools/files/tar.h"

/* A text member that grows while the files are written. */
struct list {
    struct journal lines;
    uint64_t size;
};

struct tar_writer {
    struct archive *archive;
    struct archive_entry *member;
    locale_t utf8; /* in which names that are UTF-8 are written as such; may be 0 */
    const char *name;
    struct blobs *blobs;
    time_t time;
    int fd;
    bool stopped; /* nothing more may reach the descriptor */
    struct sum *sum;
    struct list sums;
    struct list left_out;
    struct strings first_names;
    struct table first_name_of; /* from an inode with several names to one of those */
};

static int check(const struct tar_writer *writer, int r)
{
    const char *why = archive_error_string(writer->archive);
    int code = archive_errno(writer->archive);

    if (r >= ARCHIVE_WARN)
        return 0;
    return fail(code == EPIPE ? EPIPE : EIO, "cannot write %s: %s", writer->name,
                code > 0 && code != EILSEQ ? strerror(code)
                : why                      ? why
                                           : "libarchive failed");
}

static la_ssize_t send_block(struct archive *archive, void *context, const void *data, size_t size)
{
    const struct tar_writer *writer = context;
    int r = writer->stopped ? 0 : file_write(writer->fd, data, size);

    if (r < 0)
        archive_set_error(archive, -r, "%s", strerror(-r));
    return r < 0 ? -1 : (la_ssize_t)size;
}

static int write_bytes(void *context, struct slice bytes)
{
    const struct tar_writer *writer = context;
    la_ssize_t written = archive_write_data(writer->archive, bytes.data, bytes.size);

    return check(writer, written == (la_ssize_t)bytes.size ? ARCHIVE_OK : ARCHIVE_FATAL);
}

static int write_header(struct tar_writer *writer)
{
    locale_t before = uselocale(writer->utf8);
    int r = archive_write_header(writer->archive, writer->member);

    uselocale(before);
    return check(writer, r);
}

static int begin_text(struct tar_writer *writer, const char *name, uint64_t size)
{
    archive_entry_clear(writer->member);
    archive_entry_copy_pathname(writer->member, name);
    archive_entry_set_mode(writer->member, S_IFREG | 0644);
    archive_entry_set_mtime(writer->member, writer->time, 0);
    archive_entry_set_size(writer->member, (la_int64_t)size);
    return write_header(writer);
}

static int choose_compression(struct archive *archive, const char *name)
{
    static const struct {
        const char *ending;
        int (*add)(struct archive *archive);
    } filters[] = {{".gz", archive_write_add_filter_gzip},
                   {".tgz", archive_write_add_filter_gzip},
                   {".bz2", archive_write_add_filter_bzip2},
                   {".xz", archive_write_add_filter_xz},
                   {".zst", archive_write_add_filter_zstd}};
    const char *ending = strrchr(name, '.');

    for (size_t i = 0; ending && i < COUNT_OF(filters); i++) {
        if (strcmp(ending, filters[i].ending) == 0)
            return filters[i].add(archive);
    }
    return ARCHIVE_OK;
}

void tar_writer_free(struct tar_writer *writer)
{
    writer->stopped = true;
    if (writer->archive) {
        archive_write_fail(writer->archive);
        archive_write_close(writer->archive);
    }
    archive_write_free(writer->archive);
    archive_entry_free(writer->member);
    if (writer->utf8)
        freelocale(writer->utf8);
    sum_free(writer->sum);
    journal_release(&writer->sums.lines);
    journal_release(&writer->left_out.lines);
    strings_release(&writer->first_names);
    table_release(&writer->first_name_of);
    free(writer);
}

int tar_writer_open(int fd, const char *name, struct blobs *blobs, const struct version *version,
                    struct slice identity, struct tar_writer **out)
{
    OWNED(tar_writer) *writer = memory_new(sizeof(*writer));

    writer->archive = archive_write_new();
    writer->member = archive_entry_new();
    writer->utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", 0);
    writer->name = name;
    writer->fd = fd;
    writer->blobs = blobs;
    writer->time = version->time_ms / 1000;
    writer->sum = sum_new();
    if (!writer->archive || !writer->member)
        return fail(ENOMEM, "out of memory");
    TRY(check(writer, archive_write_set_format_pax(writer->archive)));
    TRY(check(writer, archive_write_set_options(writer->archive, "xattrheader=SCHILY")));
    TRY(check(writer, choose_compression(writer->archive, name)));
    TRY(check(writer, archive_write_set_bytes_per_block(writer->archive, 100 * 10240)));
    TRY(check(writer, archive_write_set_bytes_in_last_block(writer->archive, 1)));
    TRY(check(writer, archive_write_open(writer->archive, writer, NULL, send_block, NULL)));
    TRY(begin_text(writer, EXPORT_IDENTITY, identity.size));
    TRY(write_bytes(writer, identity));
    *out = TAKE(writer);
    return 0;
}

static int list_add(struct list *list, const struct buf *line)
{
    list->size += line->size;
    return journal_add(&list->lines, buf_slice(line));
}

static void describe(struct archive_entry *member, const char *name, const struct entry *entry)
{
    const struct attrs *attrs = &entry->attrs;
    struct cursor list = cursor_of(buf_slice(&entry->xattrs));
    AUTO_BUF key = {0};
    struct slice stored_key;
    struct slice value;

    archive_entry_clear(member);
    archive_entry_copy_pathname(member, name);
    archive_entry_set_mode(member, attrs->mode);
    archive_entry_set_uid(member, attrs->uid);
    archive_entry_set_gid(member, attrs->gid);
    archive_entry_set_rdev(member, attrs->rdev);
    archive_entry_set_atime(member, attrs->atime.tv_sec, attrs->atime.tv_nsec);
    archive_entry_set_mtime(member, attrs->mtime.tv_sec, attrs->mtime.tv_nsec);
    archive_entry_set_ctime(member, attrs->ctime.tv_sec, attrs->ctime.tv_nsec);
    if (S_ISLNK(attrs->mode))
        archive_entry_copy_symlink(member, buf_string(&entry->bytes));
    while (xattrs_next(&list, &stored_key, &value)) {
        buf_set(&key, stored_key);
        archive_entry_xattr_add_entry(member, buf_string(&key), value.data, value.size);
    }
}

/* Readers take a run that is not the last to fill whole blocks, so runs are widened to those. */
struct runs {
    struct archive_entry *member;
    uint64_t size;
    uint64_t end;
};

static int note_run(void *context, const struct extent *extent)
{
    struct runs *runs = context;
    uint64_t start = MAX(extent->offset / 512 * 512, runs->end);
    uint64_t end = MIN(roundup(extent->offset + extent->size, 512), runs->size);

    if (end > start)
        archive_entry_sparse_add_entry(runs->member, (la_int64_t)start, (la_int64_t)(end - start));
    runs->end = end;
    return 0;
}

static int write_summed(void *context, struct slice bytes)
{
    sum_add(((struct tar_writer *)context)->sum, bytes);
    return write_bytes(context, bytes);
}

static int write_file(struct tar_writer *writer, const char *name, const struct entry *file)
{
    struct runs runs = {writer->member, file->attrs.size};
    AUTO_BUF line = {0};

    archive_entry_set_size(writer->member, (la_int64_t)runs.size);
    if (file->allocated < runs.size) {
        TRY(content_extents(writer->blobs, file, 0, UINT64_MAX, note_run, &runs));
        if (!runs.end)
            archive_entry_sparse_add_entry(writer->member, (la_int64_t)runs.size, 0);
    }
    TRY(write_header(writer));
    TRY(stream_file(writer->blobs, file, write_summed, writer));
    TRY(sum_finish_line(writer->sum, name, &line));
    return list_add(&writer->sums, &line);
}

/* Gives the name under which an inode was written already, or else notes this one. */
static const char *earlier_name(struct tar_writer *writer, uint64_t ino, const char *name)
{
    struct table_slot *slot = table_add(&writer->first_name_of, ino);

    if (slot->pointer)
        return slot->pointer;
    strings_add(&writer->first_names, name);
    slot->pointer = writer->first_names.items[writer->first_names.count - 1];
    return NULL;
}

int tar_writer_add(struct tar_writer *writer, const char *path, const struct entry *entry)
{
    AUTO_FREE char *name = string_format(EXPORT_FILES "/%s", path);
    const char *earlier =
        entry->attrs.links > 1 ? earlier_name(writer, entry->attrs.ino, name) : NULL;

    describe(writer->member, name, entry);
    if (earlier)
        archive_entry_copy_hardlink(writer->member, earlier);
    int r = S_ISREG(entry->attrs.mode) && !earlier ? write_file(writer, name, entry)
                                                   : write_header(writer);

    return r < 0 ? fail_within(r, "%s", path) : 0;
}

int tar_writer_note_left_out(struct tar_writer *writer, const char *path, const char *why)
{
    AUTO_BUF line = {0};

    buf_printf(&line, "%s  ", why);
    text_add_printable(&line, slice_of_string(path));
    buf_add(&line, "\n", 1);
    return list_add(&writer->left_out, &line);
}

static int write_list(struct tar_writer *writer, const char *name, const struct list *list)
{
    TRY(begin_text(writer, name, list->size));
    return journal_replay(&list->lines, write_bytes, writer);
}

int tar_writer_finish(struct tar_writer *writer)
{
    TRY(write_list(writer, EXPORT_LEFT_OUT, &writer->left_out));
    TRY(write_list(writer, EXPORT_SUMS, &writer->sums));
    return check(writer,
                 archive_write_close(writer->archive) == ARCHIVE_OK ? ARCHIVE_OK : ARCHIVE_FATAL);
}
