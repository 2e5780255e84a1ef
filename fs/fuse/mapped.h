/* What is written through shared mappings. The kernel keeps such pages until it is made to send
 * them, and has no call that sends and waits for all of a FUSE mount's. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

struct mapped {
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    bool active;         /* a request has begun since a flush last looked */
    unsigned side;       /* 0 or 1; changes at each look */
    unsigned in_hand[2]; /* requests that began on each side and have not ended */
    int refusal;         /* the latest failure to take pages, which the kernel drops */
};

void mapped_init(struct mapped *mapped);
void mapped_release(struct mapped *mapped);

/* Call these around a request that pages may be waiting behind: a write of mapped pages, or a
 * truncation. The first returns the side for the second, which comes after the reply. */
unsigned mapped_begin(struct mapped *mapped);
void mapped_end(struct mapped *mapped, unsigned side, int refusal);

enum writeback {
    WRITEBACK_CLEAR,   /* the daemon has read all that the kernel could send */
    WRITEBACK_CROWDED, /* the kernel's queue may have been full, and then it skips files */
    WRITEBACK_IMPOSSIBLE,
};

/* The two ways to get pages out of the kernel. */
struct page_cache {
    enum writeback (*write_back)(void *context);
    void (*evict)(void *context); /* thorough but slow, and clean pages go too */
    void *context;
};

/* Returns once the pages that were dirty at the call have been handled. Fails if any page has been
 * refused since the last call. One thread at a time may call, and none that serves requests. */
int mapped_flush(struct mapped *mapped, const struct page_cache *cache);
