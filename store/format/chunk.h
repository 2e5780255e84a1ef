/* One chunk of a file while it is edited: the changes to it, and the extents that result.
 *
 * An extent with the null reference is fresh: its bytes are in the chunk's buffer, from `skip`. */
#pragma once

#include "store/format/extent.h"

struct extents {
    struct extent *items; /* in order of offset */
    size_t count;
};

struct chunk_change {
    struct extent extent;
    bool hole;
};

/* Zeroed is the first chunk, unchanged. */
struct chunk {
    uint64_t start;
    struct chunk_change *changes; /* in order of offset */
    size_t change_count;
    struct buf fresh;
    struct extents before;
    struct extents after;
};

void chunk_release(struct chunk *chunk);
void chunk_reset(struct chunk *chunk, uint64_t start);

void chunk_write(struct chunk *chunk, uint64_t offset, struct slice bytes);
void chunk_place(struct chunk *chunk, const struct extent *extent);
void chunk_punch(struct chunk *chunk, uint64_t offset, uint32_t size);

/* Sets `before` from the base, and `after` to it with the changes laid over. Reads no data. */
int chunk_overlay(struct chunk *chunk, struct blobs *blobs, const struct entry *base);
/* Then: makes every extent fresh, so that the buffer holds exactly their bytes, in order. */
int chunk_load(struct chunk *chunk, struct blobs *blobs);
/* Or: stores the fresh bytes as one blob, with all the others if the chunk is in many pieces. */
int chunk_store(struct chunk *chunk, struct writer *writer);
