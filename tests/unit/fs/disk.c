#include "tests/unit/fs/disk.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>

#include "store/base/file.h"

/* The cache never uses a file's name twice, so names are enough to tell files apart. */
struct file {
    char *name;
    struct buf synced;
    bool listed; /* in the directory as last synced */
};

static struct {
    pthread_mutex_t lock;
    char *directory;
    void (*before)(void *context);
    void *context;
    struct file *files;
    size_t count;
} disk = {PTHREAD_MUTEX_INITIALIZER};

void disk_watch(const char *directory, void (*before)(void *context), void *context)
{
    HOLD(&disk.lock);

    for (; disk.count; disk.count--) {
        free(disk.files[disk.count - 1].name);
        buf_release(&disk.files[disk.count - 1].synced);
    }
    free(TAKE(disk.files));
    free(disk.directory);
    disk.directory = string_copy(directory);
    disk.before = before;
    disk.context = context;
}

static struct file *file_named(const char *name)
{
    for (size_t i = 0; i < disk.count; i++)
        if (strcmp(disk.files[i].name, name) == 0)
            return &disk.files[i];
    ARRAY_PUSH(disk.files, disk.count, (struct file){string_copy(name)});
    return &disk.files[disk.count - 1];
}

static void list_now(struct strings *names)
{
    DIR *listing = opendir(disk.directory);

    for (const struct dirent *file; listing && (file = readdir(listing));)
        if (file->d_type == DT_REG && strcmp(file->d_name, "ballast") != 0)
            strings_add(names, file->d_name);
    if (listing)
        closedir(listing);
}

static void read_now(const char *name, struct buf *bytes)
{
    AUTO_FREE char *path = string_format("%s/%s", disk.directory, name);

    if (file_load(path, INT_MAX, bytes) < 0)
        buf_truncate(bytes, 0);
}

void disk_image(enum luck luck, const char *target)
{
    SCOPED(strings_release) struct strings names = {0};
    AUTO_BUF bytes = {0};

    if (luck == LUCK_DATABASE)
        list_now(&names);
    for (size_t i = 0; luck == LUCK_NONE && i < disk.count; i++)
        if (disk.files[i].listed)
            strings_add(&names, disk.files[i].name);
    if (directory_make_all(target, 0700) < 0)
        abort();
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = string_format("%s/%s", target, names.items[i]);
        AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT, 0600);

        if (luck == LUCK_DATABASE && strncmp(names.items[i], "cache.db", 8) == 0)
            read_now(names.items[i], &bytes);
        else
            buf_set(&bytes, buf_slice(&file_named(names.items[i])->synced));
        if (file_write(fd, bytes.data, bytes.size) < 0)
            abort();
    }
}

int fsync(int fd)
{
    AUTO_FREE char *link = string_format("/proc/self/fd/%d", fd);
    SCOPED(strings_release) struct strings names = {0};
    char path[PATH_MAX] = "";
    HOLD(&disk.lock);

    if (!disk.directory || readlink(link, path, sizeof(path) - 1) < 0 ||
        strncmp(path, disk.directory, strlen(disk.directory)) != 0)
        return 0;
    disk.before(disk.context);

    const char *name = path + strlen(disk.directory);
    if (name[0]) {
        read_now(name + 1, &file_named(name + 1)->synced);
        return 0;
    }
    for (size_t i = 0; i < disk.count; i++)
        disk.files[i].listed = false;
    list_now(&names);
    for (size_t i = 0; i < names.count; i++)
        file_named(names.items[i])->listed = true;
    return 0;
}

int fdatasync(int fildes)
{
    return fsync(fildes);
}
