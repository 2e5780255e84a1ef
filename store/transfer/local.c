#include "store/transfer/local.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>

#include "store/base/clock.h"
#include "store/base/log.h"
#include "store/base/table.h"
#include "store/format/xattrs.h"
#include "store/tree/path.h"

/* A file with several names, under the first that was stored. */
struct first_name {
    struct first_name *next; /* with the same inode number, on another device */
    dev_t device;
    char *path;
};

struct reader {
    const struct local_source *source;
    struct intake *intake;
    struct stat volume; /* of its directory, or zeroed */
    struct buf path;
    struct table first_names; /* by inode number plus one */
    uint8_t bytes[CHUNK_SIZE];
    char xattr_names[XATTR_LIST_MAX];
};

/* One file being read. */
struct item {
    int fd; /* -1 unless it is a file or a directory */
    struct stat status;
    struct entry entry;
    struct strings names;
};

static void reader_free(struct reader *reader)
{
    for (size_t i = 0; i < reader->first_names.capacity; i++) {
        struct table_slot *slot = &reader->first_names.slots[i];

        for (struct first_name *name = slot->key ? slot->pointer : NULL, *next; name; name = next) {
            next = name->next;
            free(name->path);
            free(name);
        }
    }
    table_release(&reader->first_names);
    buf_release(&reader->path);
    free(reader);
}
DEFINE_OWNED(reader);

static void item_free(struct item *item)
{
    descriptor_drop(&item->fd);
    entry_release(&item->entry);
    strings_release(&item->names);
    free(item);
}
DEFINE_OWNED(item);

static int cannot_read(const struct reader *reader)
{
    return fail_system("cannot read %s%s%s", reader->source->name, reader->path.size ? "/" : "",
                       buf_string(&reader->path));
}

/* Reads from where the descriptor stands, up to `end` or the end of the file. */
static int read_run(struct reader *reader, int fd, struct content_editor *content, uint64_t *offset,
                    uint64_t end)
{
    while (*offset < end) {
        ssize_t got = read(fd, reader->bytes, MIN(sizeof(reader->bytes), end - *offset));

        if (got == 0)
            break;
        if (got < 0) {
            TRY(errno == EINTR ? waiter_check() : cannot_read(reader));
            continue;
        }
        TRY(intake_write(reader->intake, content, *offset, slice_of(reader->bytes, got)));
        *offset += got;
    }
    return 0;
}

static int read_sparse(struct reader *reader, int fd, struct content_editor *content, uint64_t size)
{
    for (uint64_t offset = 0; offset < size;) {
        off_t data = lseek(fd, (off_t)offset, SEEK_DATA);

        if (data < 0 && errno == ENXIO)
            break;
        off_t hole = data < 0 ? -1 : lseek(fd, data, SEEK_HOLE);

        if (hole < 0 || lseek(fd, data, SEEK_SET) < 0)
            return cannot_read(reader);
        offset = data;
        TRY(read_run(reader, fd, content, &offset, MIN((uint64_t)hole, size)));
        offset = MAX(offset, (uint64_t)hole);
    }
    return 0;
}

static int read_stream(struct reader *reader, int fd, struct entry *file)
{
    OWNED(content_editor) *content = intake_content_new(reader->intake);
    uint64_t size = 0;

    TRY(read_run(reader, fd, content, &size, INT64_MAX));
    return content_editor_finish(content, size, file);
}

static int read_content(struct reader *reader, struct item *item)
{
    const struct stat *before = &item->status;
    struct stat after;

    if (before->st_blocks * 512 < before->st_size) {
        OWNED(content_editor) *content = intake_content_new(reader->intake);

        TRY(read_sparse(reader, item->fd, content, before->st_size));
        TRY(content_editor_finish(content, before->st_size, &item->entry));
    } else {
        TRY(read_stream(reader, item->fd, &item->entry));
    }
    if (fstat(item->fd, &after) < 0)
        return cannot_read(reader);
    if (after.st_size != before->st_size || after.st_mtime != before->st_mtime ||
        after.st_mtim.tv_nsec != before->st_mtim.tv_nsec)
        log_warning("%s changed while it was read",
                    reader->path.size ? buf_string(&reader->path) : reader->source->name);
    return 0;
}

/* What cannot be opened is reached through its directory's descriptor in /proc. */
static int read_xattrs(struct reader *reader, int parent, const char *name, struct item *item)
{
    AUTO_FREE char *path = item->fd < 0 ? string_format("/proc/self/fd/%d/%s", parent, name) : NULL;
    char *names = reader->xattr_names;
    ssize_t size = path ? llistxattr(path, names, XATTR_LIST_MAX)
                        : flistxattr(item->fd, names, XATTR_LIST_MAX);

    if (size < 0)
        return errno == ENOTSUP || errno == ENOENT ? 0 : cannot_read(reader);
    for (const char *key = names; key < names + size; key += strlen(key) + 1) {
        ssize_t got = path ? lgetxattr(path, key, reader->bytes, XATTR_SIZE_MAX)
                           : fgetxattr(item->fd, key, reader->bytes, XATTR_SIZE_MAX);

        if (got < 0 && errno != ENODATA)
            return cannot_read(reader);
        /* A security label belongs to the place, not to the file. */
        if (got >= 0 && strcmp(key, "security.selinux") != 0)
            TRY(xattrs_set(&item->entry.xattrs, key, slice_of(reader->bytes, got)));
    }
    return 0;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static int list_names(struct reader *reader, struct item *item)
{
    struct dirent **found;
    int count = scandirat(item->fd, ".", &found, NULL, NULL);

    if (count < 0)
        return cannot_read(reader);
    for (int i = 0; i < count; i++) {
        if (strcmp(found[i]->d_name, ".") != 0 && strcmp(found[i]->d_name, "..") != 0)
            strings_add(&item->names, found[i]->d_name);
        free(found[i]);
    }
    free(found);
    if (item->names.count)
        qsort(item->names.items, item->names.count, sizeof(char *), compare_names);
    return 0;
}

/* Gives the path under which a file was stored already, or else notes the present one. */
static const char *earlier_name(struct reader *reader, const struct stat *status)
{
    struct table_slot *slot = table_add(&reader->first_names, MAX(status->st_ino + 1, 1));

    for (const struct first_name *name = slot->pointer; name; name = name->next) {
        if (name->device == status->st_dev)
            return name->path;
    }
    struct first_name name = {slot->pointer, status->st_dev,
                              string_copy(buf_string(&reader->path))};

    slot->pointer = memory_copy(&name, sizeof(name));
    return NULL;
}

static int read_name(struct reader *reader, int parent, const char *name);

static int read_item(struct reader *reader, int parent, const char *name, struct item *item)
{
    const struct stat *status = &item->status;
    struct attrs *attrs = &item->entry.attrs;

    attrs->mode = status->st_mode;
    attrs->uid = status->st_uid;
    attrs->gid = status->st_gid;
    attrs->links = S_ISDIR(status->st_mode) || !reader->path.size ? 1 : status->st_nlink;
    attrs->rdev = S_ISCHR(status->st_mode) || S_ISBLK(status->st_mode) ? status->st_rdev : 0;
    attrs->atime = status->st_atim;
    attrs->mtime = status->st_mtim;
    TRY(read_xattrs(reader, parent, name, item));
    if (S_ISREG(attrs->mode))
        TRY(read_content(reader, item));
    if (S_ISLNK(attrs->mode)) {
        ssize_t size = readlinkat(parent, name, (char *)reader->bytes, PATH_MAX);

        if (size < 0)
            return cannot_read(reader);
        buf_set(&item->entry.bytes, slice_of(reader->bytes, size));
    }
    TRY(intake_put(reader->intake, buf_string(&reader->path), &item->entry));
    if (S_ISDIR(attrs->mode))
        TRY(list_names(reader, item));
    for (size_t i = 0; i < item->names.count; i++) {
        size_t size = path_push(&reader->path, slice_of_string(item->names.items[i]));

        TRY(read_name(reader, item->fd, item->names.items[i]));
        buf_truncate(&reader->path, size);
    }
    return 0;
}

static int read_name(struct reader *reader, int parent, const char *name)
{
    OWNED(item) *item = memory_new(sizeof(*item));
    const struct stat *status = &item->status;
    const char *path = buf_string(&reader->path);

    item->fd = -1;
    if (fstatat(parent, name, &item->status, AT_SYMLINK_NOFOLLOW) < 0)
        return cannot_read(reader);
    if (intake_judge(reader->intake, path, S_ISDIR(status->st_mode)) == VERDICT_OUT)
        return 0;
    if (status->st_dev == reader->volume.st_dev && status->st_ino == reader->volume.st_ino) {
        log_warning("left out %s, which is the volume itself", path);
        return 0;
    }
    if (!S_ISDIR(status->st_mode) && status->st_nlink > 1) {
        const char *earlier = earlier_name(reader, status);

        if (earlier)
            return intake_link(reader->intake, earlier, path);
    }
    if (S_ISDIR(status->st_mode) || S_ISREG(status->st_mode)) {
        item->fd = openat(parent, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        if (item->fd < 0 || fstat(item->fd, &item->status) < 0)
            return cannot_read(reader);
    }
    return read_item(reader, parent, name, item);
}

static int read_as_stream(struct reader *reader, struct entry *file)
{
    AUTO_ENTRY old = {0};

    *file = entry_made_now(S_IFREG | 0644);
    if (intake_find(reader->intake, "", &old) == 0 && S_ISREG(old.attrs.mode)) {
        file->attrs.mode = old.attrs.mode & ~(uint32_t)(S_ISUID | S_ISGID);
        file->attrs.uid = old.attrs.uid;
        file->attrs.gid = old.attrs.gid;
    }
    TRY(read_stream(reader, reader->source->fd, file));
    return intake_put(reader->intake, "", file);
}

int local_read(void *source, struct intake *intake)
{
    const struct backend *backend = volume_backend(intake_volume(intake));
    OWNED(reader) *reader = memory_new(sizeof(*reader));
    OWNED(item) *item = memory_new(sizeof(*item));

    reader->source = source;
    reader->intake = intake;
    if (backend->local)
        (void)stat(backend->location, &reader->volume);
    item->fd = fcntl(reader->source->fd, F_DUPFD_CLOEXEC, 0);
    if (item->fd < 0 || fstat(item->fd, &item->status) < 0)
        return cannot_read(reader);
    if (intake_judge(intake, "", S_ISDIR(item->status.st_mode)) == VERDICT_OUT)
        return 0;
    if (reader->source->as_stream ||
        !(S_ISDIR(item->status.st_mode) || S_ISREG(item->status.st_mode)))
        return read_as_stream(reader, &item->entry);
    return read_item(reader, -1, "", item);
}
