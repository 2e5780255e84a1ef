#include "store/format/page.h"

struct move {
    struct trail trail;
    struct writer *writer;
    const struct map_mover *mover;
};

/* A page as it is being made again. */
struct copy {
    struct buf items;
    struct buf value;
    struct totals totals;
    bool changed;
};

static void move_drop(struct move **move)
{
    trail_release(&(*move)->trail);
    free(*move);
}

static void copy_release(struct copy *copy)
{
    buf_release(&copy->items);
    buf_release(&copy->value);
}

static int move_page(struct move *move, struct map *page);

/* Returns 1 with the element's new value, or 0. */
static int move_element(struct move *move, const struct element *element, struct buf *value)
{
    const struct map_mover *mover = move->mover;

    buf_truncate(value, 0);
    if (element->level == 0) {
        trail_skip(&move->trail);
        return mover->item(mover->context, element->key, element->value, value);
    }
    struct map child = element_map(element);
    struct ref known;
    int r = mover->enter(mover->context, &child.root, &known);
    TRY(r);
    if (r > 0) {
        trail_skip(&move->trail);
        child.root = known;
    } else {
        TRY(trail_enter(&move->trail));
        TRY(move_page(move, &child));
    }
    map_encode(&child, value);
    return 1;
}

/* Moves the page that the trail has just entered, and leaves it. */
static int move_page(struct move *move, struct map *page)
{
    const struct map_mover *mover = move->mover;
    SCOPED(copy_release) struct copy copy = {0};
    struct element element = {0};
    struct ref moved = page->root;
    size_t count = 0;

    for (; trail_peek_within(&move->trail, &element); count++) {
        struct totals totals;
        int r = move_element(move, &element, &copy.value);
        TRY(r);
        struct slice value = r ? buf_slice(&copy.value) : element.value;
        copy.changed |= slice_compare(value, element.value) != 0;
        TRY(page_measure(move->trail.type, element.level, element.key, value, &totals));
        TRY(totals_add(&copy.totals, &totals));
        page_add_item(&copy.items, element.key, value);
    }
    trail_leave(&move->trail);
    if (!totals_equal(&copy.totals, &page->totals))
        return fail(EINVAL, "moving a map changed its totals");
    if (copy.changed || mover->must_move(mover->context, &page->root)) {
        buf_truncate(&copy.value, 0);
        page_encode(move->trail.type, element.level, count, buf_slice(&copy.items), &copy.value);
        TRY(writer_add(move->writer, BLOB_METADATA, buf_slice(&copy.value), &moved));
    }
    mover->leave(mover->context, &page->root, &moved);
    page->root = moved;
    return 0;
}

int map_move(struct blobs *from, struct writer *to, const struct map_type *type,
             const struct map *map, const struct map_mover *mover, struct map *out)
{
    struct map result = *map;
    struct ref known = {0};
    int r = ref_is_null(&map->root) ? 1 : mover->enter(mover->context, &map->root, &known);

    TRY(r);
    if (r > 0) {
        result.root = known;
    } else {
        SCOPED(move_drop) struct move *move = memory_new(sizeof(*move));
        move->writer = to;
        move->mover = mover;
        TRY(trail_open(&move->trail, from, type, map));
        TRY(move_page(move, &result));
    }
    *out = result;
    return 0;
}
