/* One run of the berthfs program, and what it says. No shell is involved. */
#pragma once

#include <sys/types.h>

#include "store/base/buf.h"

struct child {
    pid_t pid;
    int output;      /* its standard output and error; wait for this before child_read */
    struct buf line; /* not yet ended */
    struct buf said; /* its last few messages, on one line */
};

/* `setting` is a NAME=VALUE to add to the environment, or NULL. */
int child_start(struct child *child, const char *program, const struct strings *arguments,
                const char *setting);
/* Takes in some output, or returns false at its end. With a label, each line is logged under it. */
bool child_read(struct child *child, const char *label);
/* Returns the exit status, or 128 and the signal. The pid is free for reuse afterwards. */
int child_wait(struct child *child);
void child_release(struct child *child);
