/* Extents as they are stored, and a way through those of a file. */
#pragma once

#include "store/format/content.h"

static inline uint64_t extent_end(const struct extent *extent)
{
    return extent->offset + extent->size;
}

/* Not empty, within its blob, within one chunk and below the largest size of a file. */
bool extent_valid(const struct extent *extent);
/* The part within a range that the extent meets. */
struct extent extent_cut(const struct extent *extent, uint64_t start, uint64_t end);
/* All but the offset. */
void extent_add_body(const struct extent *extent, struct buf *out);
void extent_read_body(struct cursor *cursor, struct extent *extent);
/* Replaces key and value with an item of an extent map. value may be NULL. */
void extent_encode(const struct extent *extent, struct buf *key, struct buf *value);

struct extent_reader {
    const struct entry *file;
    uint64_t start;
    uint64_t end;
    struct map_reader *items; /* NULL if the extents are in the entry */
    size_t next;
    uint64_t reached;
};
#define AUTO_EXTENT_READER SCOPED(extent_reader_release) struct extent_reader

struct extent_reader extent_reader_of(struct blobs *blobs, const struct entry *file, uint64_t start,
                                      uint64_t end);
void extent_reader_release(struct extent_reader *reader);
/* Returns 1 with the next extent that meets the range, cut to fit it, or 0 at the end. */
int extent_reader_next(struct extent_reader *reader, struct extent *extent);
