/* The pages of a map, and a way through them that checks each against its parent. */
#pragma once

#include "store/format/map.h"

enum {
    PAGE_LEVEL_MAX = 15, /* a leaf is at level 0 */
    PAGE_ITEMS_MAX = 1 << 14,
};

/* -E_DAMAGED past the limits. */
int totals_add(struct totals *sum, const struct totals *more);
bool totals_equal(const struct totals *a, const struct totals *b);
/* Checks an item of a page at some level and gives its totals. */
int page_measure(const struct map_type *type, unsigned level, struct slice key, struct slice value,
                 struct totals *totals);
void page_add_item(struct buf *items, struct slice key, struct slice value);
void page_encode(const struct map_type *type, unsigned level, size_t count, struct slice items,
                 struct buf *out);

/* What a page holds at one place: an item of the map, or a page of the level below. */
struct element {
    unsigned level;   /* of the page that holds it, so 0 for an item */
    struct slice key; /* the first one, of a page */
    struct slice value;
    struct slice end; /* the key that follows it in the map; NULL data if none does */
};

/* For an element above level 0. */
struct map element_map(const struct element *element);
/* Whether the element lies wholly before a key. The last page takes all larger keys. */
bool element_before(const struct element *element, struct slice key);

struct trail_step {
    struct blob *blob;
    const struct page *page;
    size_t at;
    struct slice end;
};

/* A place in a map. An element's slices stay valid until the next trail_peek. */
struct trail {
    struct blobs *blobs;
    const struct map_type *type;
    size_t depth;
    struct trail_step steps[PAGE_LEVEL_MAX + 1];
};
#define AUTO_TRAIL SCOPED(trail_release) struct trail

/* Reads the root page, if there is one, into a zeroed trail. */
int trail_open(struct trail *trail, struct blobs *blobs, const struct map_type *type,
               const struct map *map);
void trail_release(struct trail *trail);
/* False at the end of the map. */
bool trail_peek(struct trail *trail, struct element *element);
/* The same, but false at the end of the innermost page, which is then left by hand. */
bool trail_peek_within(const struct trail *trail, struct element *element);
void trail_leave(struct trail *trail);
/* These move past, or into, the element that was peeked last. */
void trail_skip(struct trail *trail);
int trail_enter(struct trail *trail);
/* Hints at the pages that follow the one that was peeked last. */
void trail_prefetch(const struct trail *trail);
/* Moves forward to the first item whose key is not less, or to the page that starts with it. */
int trail_seek(struct trail *trail, struct slice key);
/* Seeks, and returns 1 with the value if the key is there, else 0. */
int trail_find(struct trail *trail, struct slice key, struct slice *value);
