#include "contrib/csi/target.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "store/base/text.h"

int target_check(const char *path, const char *pods)
{
    size_t size = strlen(pods);
    AUTO_FREE char *ended = string_format("%s/", path);

    if (strncmp(path, pods, size) != 0 || path[size] != '/' || strlen(path) >= PATH_MAX ||
        strstr(ended, "//") || strstr(ended, "/./") || strstr(ended, "/../") ||
        !text_is_utf8(slice_of_string(path)))
        return fail(E_USAGE, "the target \"%.200s\" is not a plain path below %s", path, pods);
    return 0;
}

bool target_is_mounted(const char *path)
{
    const int flags = AT_STATX_DONT_SYNC | AT_SYMLINK_NOFOLLOW;
    AUTO_FREE char *copy = string_copy(path);
    const char *parent = dirname(copy);
    struct statx inner, outer;

    if (statx(AT_FDCWD, path, flags, 0, &inner) < 0)
        return errno == ENOTCONN;
    return statx(AT_FDCWD, parent, flags, 0, &outer) == 0 &&
           (inner.stx_dev_major != outer.stx_dev_major ||
            inner.stx_dev_minor != outer.stx_dev_minor);
}

int target_prepare(const char *path)
{
    const unsigned long flags = MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC;
    struct stat st;

    if (target_is_mounted(path))
        return 0;
    if ((mkdir(path, 0750) < 0 && errno != EEXIST) || lstat(path, &st) < 0)
        return fail_system("cannot create %s", path);
    if (!S_ISDIR(st.st_mode))
        return fail(E_USAGE, "the target %s is not a directory", path);
    if (mount("berthfs-floor", path, "tmpfs", flags, "size=4k,mode=0") < 0)
        return fail_system("cannot mount on %s", path);
    return 0;
}

int target_remove(const char *path)
{
    while (target_is_mounted(path))
        if (umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW) < 0)
            return fail_system("cannot unmount %s", path);
    if (rmdir(path) < 0 && errno != ENOENT && errno != ENOTDIR)
        return fail_system("cannot remove %s", path);
    return 0;
}
