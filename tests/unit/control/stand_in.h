/* A small FUSE daemon of berthfs's type, in a process of its own. It has one file, "file", whose
 * writes are slow, and it lets the kernel cache every attribute. */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

enum {
    STAND_IN_FILE_SIZE = 8 << 20
};

struct stand_in {
    pid_t pid;
    atomic_size_t *bytes_written; /* counted as each write is answered */
};

/* Returns -1 if this user cannot mount. */
int stand_in_start(struct stand_in *daemon, const char *directory);
/* Kills the daemon, and leaves its mount. */
void stand_in_kill(struct stand_in *daemon);
