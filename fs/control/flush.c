/* Getting the pages that the kernel holds back to the daemon. Most of this runs in a child that
 * shares the daemon's memory: hence raw system calls, and descriptors that its exit closes. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "fs/control/child.h"
#include "fs/control/mountpoint.h"

struct flush {
    const char *directory;
    dev_t device;
    int (*act)(int top, const struct flush *flush);
    const char *path;
    uint64_t ino;
};

static int open_at(int directory, const char *name, int flags)
{
    return (int)syscall(SYS_openat, directory, name, flags | O_NOFOLLOW | O_NONBLOCK);
}

/* Follows no link, whatever the workload has put on the path by now. */
static int open_below(int top, const char *path)
{
    size_t length = strcspn(path, "/");
    char name[NAME_MAX + 1] = "";

    memcpy(name, path, MIN(length, NAME_MAX));
    if (!path[length]) {
        int fd = open_at(top, name, O_RDONLY);
        return fd < 0 && errno == EACCES ? open_at(top, name, O_WRONLY) : fd;
    }
    int directory = open_at(top, name, O_PATH | O_DIRECTORY);
    if (directory < 0)
        return -1;
    int fd = open_below(directory, path + length + 1);
    syscall(SYS_close, directory);
    return fd;
}

/* Asks the daemon nothing. */
static int identify(int fd, struct statx *st)
{
    return (int)syscall(SYS_statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, st);
}

static dev_t device_of(const struct statx *st)
{
    return makedev(st->stx_dev_major, st->stx_dev_minor);
}

static int flush_job(const void *argument)
{
    const struct flush *flush = argument;
    int top = open_at(AT_FDCWD, flush->directory, O_PATH | O_DIRECTORY);
    struct statx st;

    if (top < 0 || identify(top, &st) < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : -errno;
    return device_of(&st) == flush->device ? flush->act(top, flush) : 0;
}

static int run(const struct flush *flush)
{
    int r = child_run(flush_job, flush, 0);

    if (r >= 0)
        return r;
    errno = -r;
    return fail_system("cannot flush the mount on %s", flush->directory);
}

/* The failures of syncfs are those of earlier writes, which their writers are told of. It needs a
 * directory that the daemon's user may read; without one, only a sync of everything is left. */
static int start_writeback(int top, const struct flush *flush)
{
    int fd = open_at(top, ".", O_RDONLY | O_DIRECTORY);

    syscall(fd < 0 ? SYS_sync : SYS_syncfs, fd);
    return 0;
}

int mountpoint_start_writeback(const char *directory, dev_t device)
{
    return run(&(struct flush){directory, device, start_writeback});
}

static int round_trip(int top, const struct flush *flush)
{
    struct statfs space;

    syscall(SYS_fstatfs, top, &space);
    return 0;
}

int mountpoint_round_trip(const char *directory, dev_t device)
{
    return run(&(struct flush){directory, device, round_trip});
}

static int sync_file(int top, const struct flush *flush)
{
    int fd = open_below(top, flush->path);
    struct statx st;

    return fd >= 0 && identify(fd, &st) == 0 && device_of(&st) == flush->device &&
           st.stx_ino == flush->ino && syscall(SYS_fdatasync, fd) == 0;
}

bool mountpoint_sync_file(const char *directory, dev_t device, const char *path, uint64_t ino)
{
    return run(&(struct flush){directory, device, sync_file, path, ino}) == 1;
}
