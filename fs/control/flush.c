/* Getting the pages that the kernel holds back to the daemon. This runs in a child that shares the
 * daemon's memory: hence raw system calls, and descriptors that its exit closes. */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "fs/control/child.h"
#include "fs/control/mountpoint.h"

struct flush {
    const char *directory;
    dev_t device;
};

static int open_directory(int at, const char *name, int flags)
{
    return (int)syscall(SYS_openat, at, name, flags | O_DIRECTORY | O_NOFOLLOW);
}

static int flush_job(const void *argument)
{
    const struct flush *flush = argument;
    int top = open_directory(AT_FDCWD, flush->directory, O_PATH);
    struct statx st;
    struct statfs space;

    if (top < 0 || syscall(SYS_statx, top, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &st) < 0 ||
        makedev(st.stx_dev_major, st.stx_dev_minor) != flush->device)
        return false;
    int readable = open_directory(top, ".", O_RDONLY);
    if (readable < 0)
        return false;
    /* Its failures are those of earlier writes, which their writers are told of. */
    syscall(SYS_syncfs, readable);
    return syscall(SYS_fstatfs, top, &space) == 0;
}

bool mountpoint_flush(const char *directory, dev_t device)
{
    return child_run(flush_job, &(struct flush){directory, device}, 0) == true;
}
