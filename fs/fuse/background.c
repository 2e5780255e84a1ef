#include "fs/fuse/background.h"

#include <sys/stat.h>
#include <sys/sysinfo.h>

#include "store/base/file.h"
#include "store/base/memory.h"

#define PARAMETERS "/sys/module/fuse/parameters/"
#define INITIAL_USER_NAMESPACE 0xEFFFFFFD /* its inode number, fixed by the kernel */

enum {
    PARAMETER_BYTES_MAX = 32,
    MEMORY_PER_REQUEST = 8192 * 392, /* by which the kernel works out the parameters' default */
};

static bool is_machines_root(void)
{
    struct stat status;

    return geteuid() == 0 && stat("/proc/self/ns/user", &status) == 0 &&
           status.st_ino == INITIAL_USER_NAMESPACE;
}

static uint64_t read_parameter(const char *path)
{
    AUTO_BUF text = {0};
    struct sysinfo machine = {0};

    if (file_load(path, PARAMETER_BYTES_MAX, &text) == 0)
        return strtoull(buf_string(&text), NULL, 10);
    sysinfo(&machine);
    return (uint64_t)machine.totalram * machine.mem_unit / MEMORY_PER_REQUEST;
}

unsigned background_limit(void)
{
    if (is_machines_root())
        return UINT16_MAX;
    uint64_t outstanding = read_parameter(PARAMETERS "max_user_bgreq");
    uint64_t congested = read_parameter(PARAMETERS "max_user_congthresh");
    uint64_t limit = MIN(outstanding, congested);
    return limit > UINT16_MAX ? UINT16_MAX : MAX(limit, 1);
}
