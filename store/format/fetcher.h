/* Gets the stored bytes of blobs through the clean cache, unchecked. Readers of one range share one
 * request, which the first of them makes itself; what is fetched ahead comes on other threads. Any
 * thread may call. */
#pragma once

#include "store/backend/backend.h"
#include "store/base/clock.h"
#include "store/base/pool.h"
#include "store/format/ahead.h"

struct fetcher {
    struct backend *backend;
    struct pool *pool;
    atomic_bool closing;
    struct waiter until_closing;
    struct spans spans; /* its lock also guards everything below */
    pthread_cond_t arrived;
    struct ahead ahead;
    uint64_t bytes_ahead; /* asked for by background jobs that have not ended */
};

void fetcher_init(struct fetcher *fetcher, struct backend *backend);
void fetcher_release(struct fetcher *fetcher);

/* One request, past the cache. A pack that is missing or too short is -E_DAMAGED. */
int fetch_exactly(struct backend *backend, struct pack_id pack, uint64_t offset, uint64_t size,
                  struct buf *out);
/* Adds a blob's stored bytes to out. Sets *waited if that took a transfer. */
int fetcher_read(struct fetcher *fetcher, const struct ref *ref, enum blob_kind kind,
                 struct buf *out, bool *waited);
void fetcher_hint(struct fetcher *fetcher, const struct ref *ref, enum blob_kind kind);
void fetcher_note_listed(struct fetcher *fetcher, struct pack_id pack);
/* May take over the body of a pack that was just uploaded. Without a disk it leaves file data,
 * which a command that writes it does not read back. */
void fetcher_keep(struct fetcher *fetcher, struct pack_id pack, enum blob_kind kind,
                  struct buf *body);
