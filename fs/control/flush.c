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
    const struct strings *files;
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

static int flush_job(const void *argument)
{
    const struct flush *flush = argument;
    int top = open_at(AT_FDCWD, flush->directory, O_PATH | O_DIRECTORY);
    int missed = 0;
    struct statx st;
    struct statfs space;

    if (top < 0 || syscall(SYS_statx, top, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &st) < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : -errno;
    if (makedev(st.stx_dev_major, st.stx_dev_minor) != flush->device)
        return 0;
    /* Its failures are those of earlier writes, which their writers are told of. */
    syscall(SYS_syncfs, open_at(top, ".", O_RDONLY | O_DIRECTORY));
    syscall(SYS_fstatfs, top, &space);
    for (size_t i = 0; flush->files && i < flush->files->count; i++) {
        int fd = open_below(top, flush->files->items[i]);
        missed += syscall(SYS_fdatasync, fd) < 0;
        syscall(SYS_close, fd);
    }
    return missed;
}

int mountpoint_flush(const char *directory, dev_t device, const struct strings *files)
{
    struct flush flush = {directory, device, files};
    int r = child_run(flush_job, &flush, 0);

    if (r >= 0)
        return r;
    errno = -r;
    return fail_system("cannot flush the mount on %s", directory);
}
