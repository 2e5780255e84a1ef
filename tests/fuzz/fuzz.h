/* A fuzz target defines the two functions below. Its seeds are made by code, so they follow the
 * format, and it needs no corpus. Every hash is zero here, so that mutations get past the checks.
 */
#pragma once

#include "store/format/page.h"

/* Calls seed_add with inputs that fuzz_one must accept. */
void fuzz_seeds(void);
int fuzz_one(struct slice input);

void seed_add(struct slice input);
void require(bool holds); /* aborts */

/* An image is an input that stands for a volume: two bytes that give the offset of its top record,
 * blobs, and that record. The whole of it is the pack that its references name. */
struct ref image_add(struct buf *image, struct slice blob);
/* Adds a page of encoded items, and empties them. */
struct map image_add_page(struct buf *image, const struct map_type *type, unsigned level,
                          struct buf *items);
/* Adds a page above another, which starts at `first`. */
struct map image_add_parent(struct buf *image, const struct map_type *type, struct slice first,
                            const struct map *child);
void image_finish(struct buf *image, struct slice top);
/* Stores an image in place of the one before. */
struct blobs *image_open(struct slice image, struct ref *top);
