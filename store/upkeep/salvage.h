/* Making a new catalog for a head whose own is damaged. */
#pragma once

#include "store/upkeep/copies.h"
#include "store/volume/catalog.h"

/* Turns the result of reading into 1 if all was read, or 0 if damage stopped it. */
static inline int was_whole(int r)
{
    return r == -E_DAMAGED ? 0 : r < 0 ? r : 1;
}

/* Returns 1 if every page of a head's catalog can be read, else 0. */
int catalog_is_whole(struct blobs *blobs, const struct head *head);

/* Gathers versions from what can be read of the catalog, from older catalogs, and from the tips in
 * the copies. Snapshots come from the newest catalog that still has them all. Empties the head's
 * catalog, and adds the edits that fill it again. */
int catalog_salvage(struct blobs *blobs, const struct copies *copies, int64_t now_ms,
                    struct head *head, struct catalog_edits *edits);
