/* What is written through shared mappings. The kernel keeps such pages until it is made to send
 * them, and has no call that waits for all of a FUSE mount's. */
#pragma once

#include <pthread.h>

#include "fs/workspace/workspace.h"
#include "store/base/table.h"

struct mapped {
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    struct table senders; /* inodes whose pages have come since a flush last looked */
    unsigned side;        /* 0 or 1; changes at each look */
    unsigned in_hand[2];  /* writes that began on each side and have not ended */
    int refusal;          /* the latest failure to take pages, which the kernel drops */
};

void mapped_init(struct mapped *mapped);
void mapped_release(struct mapped *mapped);
/* Call these around each write of mapped pages. The first returns the side for the second. */
unsigned mapped_begin(struct mapped *mapped, uint64_t ino);
void mapped_end(struct mapped *mapped, unsigned side, int result);
/* Returns once the workspace has what was written through shared mappings. Fails too if it has
 * refused any of that since the last call. One thread at a time may call, and none that serves. */
int mapped_flush(struct mapped *mapped, struct workspace *ws, const char *directory, dev_t device);
