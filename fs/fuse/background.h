/* The kernel's queue of the requests that no caller waits for, such as writes of dirty pages. */
#pragma once

struct background_limits {
    unsigned sent; /* how many it hands the daemon at a time; other requests wait behind these */
    unsigned congesting; /* with this many, sent or not, its writeback passes over files */
};

/* The best that the kernel grants this process. */
struct background_limits background_limits(void);
