/* A flush starts the kernel writing, which shows the files that have dirty pages, and syncs each of
 * those to wait for the rest. It goes round, with a request that queues behind what has been sent,
 * until a round brings pages from no file that it has yet to sync.
 *
 * So a file that cannot be opened, as its path keeps changing, is closed to the daemon's user or is
 * not known, is done once it falls silent. */
#include "fs/fuse/mapped.h"

#include "fs/control/mountpoint.h"

enum {
    /* Pages come in the order of their queueing, so a file that first shows after this many rounds
     * was written after the flush began. */
    ROUNDS_FOR_NEWCOMERS = 16,
    TRIES_PER_FILE = 64,
};

struct flush {
    struct workspace *ws;
    const char *directory;
    dev_t device;
    struct table tries_left; /* by inode; 0 once it is synced or given up */
    unsigned given_up;
};

void mapped_init(struct mapped *mapped)
{
    pthread_mutex_init(&mapped->lock, NULL);
    pthread_cond_init(&mapped->changed, NULL);
}

void mapped_release(struct mapped *mapped)
{
    table_release(&mapped->senders);
    pthread_cond_destroy(&mapped->changed);
    pthread_mutex_destroy(&mapped->lock);
}

unsigned mapped_begin(struct mapped *mapped, uint64_t ino)
{
    HOLD(&mapped->lock);

    table_add(&mapped->senders, ino);
    mapped->in_hand[mapped->side]++;
    return mapped->side;
}

void mapped_end(struct mapped *mapped, unsigned side, int result)
{
    HOLD(&mapped->lock);

    if (result < 0)
        mapped->refusal = result;
    if (!--mapped->in_hand[side])
        pthread_cond_broadcast(&mapped->changed);
}

/* Waits for their writes to end too, or a slow one would pass for silence. */
static struct table take_senders(struct mapped *mapped)
{
    HOLD(&mapped->lock);
    struct table senders = mapped->senders;
    unsigned side = mapped->side;

    mapped->senders = (struct table){0};
    mapped->side = !side;
    while (mapped->in_hand[side])
        pthread_cond_wait(&mapped->changed, &mapped->lock);
    return senders;
}

/* A deleted file counts as synced, since no commit takes it. */
static bool sync_file(const struct flush *flush, uint64_t ino)
{
    AUTO_BUF path = {0};

    if (workspace_path(flush->ws, ino, &path) == -ENOENT)
        return true;
    return path.size &&
           mountpoint_sync_file(flush->directory, flush->device, buf_string(&path), ino);
}

/* Returns whether any of them had yet to be synced. */
static bool sync_senders(struct flush *flush, const struct table *senders, bool newcomers)
{
    bool any = false;

    for (size_t i = 0; i < senders->capacity; i++) {
        uint64_t ino = senders->slots[i].key;

        if (!ino)
            continue;
        if (newcomers && !table_find(&flush->tries_left, ino))
            table_add(&flush->tries_left, ino)->number = TRIES_PER_FILE;
        struct table_slot *tries = table_find(&flush->tries_left, ino);
        if (!tries || !tries->number)
            continue;
        any = true;
        if (sync_file(flush, ino))
            tries->number = 0;
        else if (!--tries->number)
            flush->given_up++;
    }
    return any;
}

static int go_round(struct mapped *mapped, struct flush *flush)
{
    TRY(mountpoint_start_writeback(flush->directory, flush->device));
    for (unsigned round = 0;; round++) {
        TRY(mountpoint_round_trip(flush->directory, flush->device));
        SCOPED(table_release) struct table senders = take_senders(mapped);
        if (!sync_senders(flush, &senders, round < ROUNDS_FOR_NEWCOMERS))
            return 0;
    }
}

int mapped_flush(struct mapped *mapped, struct workspace *ws, const char *directory, dev_t device)
{
    struct flush flush = {ws, directory, device};
    int r = go_round(mapped, &flush);

    table_release(&flush.tries_left);
    TRY(r);
    HOLD(&mapped->lock);
    int refusal = mapped->refusal;
    mapped->refusal = 0;
    if (refusal)
        return fail(-refusal, "the cache could not take them: %s", strerror(-refusal));
    return flush.given_up ? fail(EIO, "%u mapped files could not be flushed", flush.given_up) : 0;
}
