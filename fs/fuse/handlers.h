/* The FUSE handlers: each decodes a request, calls the workspace, and replies once. */
#pragma once

#include <stdatomic.h>

#include "fs/fuse/loop.h"
#include "fs/workspace/workspace.h"
#include "store/base/table.h"

/* The session's user data. */
struct served {
    struct workspace *ws;
    /* Set by the first request. Where the kernel can, it is not made to ask about opens. */
    bool skips_open;
    bool skips_opendir;
    atomic_int mapped_refusal; /* the latest failure to take mapped pages, which the kernel drops */

    pthread_mutex_t lock; /* guards the rest */
    struct table mapped;  /* inodes whose mapped pages have come since this was last emptied */
};

extern const struct fuse_lowlevel_ops handlers;
