#include "fs/fuse/mapped.h"

#include <string.h>

#include "store/base/error.h"
#include "store/base/memory.h"

enum {
    /* One clear round leaves only the pages that waited for a request in hand, and the next sends
     * those. What comes after that was written during the flush. The third is a margin. */
    CLEAR_ROUNDS = 3,
    ROUNDS_MAX = 32,
};

void mapped_init(struct mapped *mapped)
{
    pthread_mutex_init(&mapped->lock, NULL);
    pthread_cond_init(&mapped->changed, NULL);
}

void mapped_release(struct mapped *mapped)
{
    pthread_cond_destroy(&mapped->changed);
    pthread_mutex_destroy(&mapped->lock);
}

unsigned mapped_begin(struct mapped *mapped)
{
    HOLD(&mapped->lock);

    mapped->active = true;
    mapped->in_hand[mapped->side]++;
    return mapped->side;
}

void mapped_end(struct mapped *mapped, unsigned side, int refusal)
{
    HOLD(&mapped->lock);

    if (refusal < 0)
        mapped->refusal = refusal;
    if (!--mapped->in_hand[side])
        pthread_cond_broadcast(&mapped->changed);
}

/* Waits for the requests that have begun, and tells whether there were any since the last call. */
static bool settle(struct mapped *mapped)
{
    HOLD(&mapped->lock);
    bool active = mapped->active;
    unsigned side = mapped->side;

    mapped->active = false;
    mapped->side = !side;
    while (mapped->in_hand[side])
        pthread_cond_wait(&mapped->changed, &mapped->lock);
    return active;
}

static bool write_all_back(struct mapped *mapped, const struct page_cache *cache)
{
    unsigned clear_rounds = 0;

    for (unsigned round = 0; round < ROUNDS_MAX; round++) {
        enum writeback writeback = cache->write_back(cache->context);

        if (writeback == WRITEBACK_IMPOSSIBLE)
            return false;
        bool active = settle(mapped);
        if (writeback == WRITEBACK_CLEAR && (!active || ++clear_rounds == CLEAR_ROUNDS))
            return true;
    }
    return false;
}

int mapped_flush(struct mapped *mapped, const struct page_cache *cache)
{
    if (!write_all_back(mapped, cache)) {
        cache->evict(cache->context);
        settle(mapped);
    }
    HOLD(&mapped->lock);
    int refusal = mapped->refusal;
    mapped->refusal = 0;
    return refusal ? fail(-refusal, "the cache could not take them: %s", strerror(-refusal)) : 0;
}
