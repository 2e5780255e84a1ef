/* The table at the end of a stored pack. Only repair and gc need it: references locate blobs. */
#pragma once

#include "store/format/blobs.h"

struct pack_item {
    struct ref ref;
    bool head; /* a copy of the head, as given to writer_add_head; blob_read_stored reads it */
};

/* Zeroed is empty. */
struct pack_table {
    enum blob_kind kind;
    struct pack_item *items; /* in order of offset */
    size_t count;
};
#define AUTO_PACK_TABLE SCOPED(pack_table_release) struct pack_table

void pack_table_release(struct pack_table *table);
/* Adds a table's stored form to the blobs that it lists. */
void pack_table_append(const struct pack_table *table, const struct keys *keys, struct pack_id pack,
                       struct buf *body);
/* Replaces table by that of a stored pack, given its size as listed. Usually one request.
 * -E_DAMAGED if the pack is missing, cut short or altered, or the keys are another volume's. */
int pack_table_read(struct blobs *blobs, struct pack_id pack, uint64_t size,
                    struct pack_table *table);
