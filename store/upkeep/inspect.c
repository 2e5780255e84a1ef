#include "store/upkeep/inspect.h"

#include "store/format/content.h"
#include "store/tree/descent.h"
#include "store/tree/path.h"

struct inspection {
    struct inspector *inspector;
    const struct tree *tree;
    struct descent descent;
    struct buf path;
    struct entry entry; /* overwritten at each level */
    uint64_t faults;
    bool told;
    bool in_links;     /* where no path is known */
    bool follow_links; /* there was damage in the link table */
};

/* The walk of one map. */
struct visit {
    struct inspection *inspection;
    const struct map_type *type;
    uint64_t *pages; /* fingerprints of those entered */
    size_t page_count;
};

void inspector_release(struct inspector *inspector)
{
    table_release(&inspector->sound);
}

static void inspection_release(struct inspection *inspection)
{
    descent_release(&inspection->descent);
    buf_release(&inspection->path);
    entry_release(&inspection->entry);
}

/* Takes note of damage at the current path, and passes on any other failure. */
static int absorb(struct inspection *inspection, int r)
{
    if (r != -E_DAMAGED)
        return r;
    inspection->faults++;
    if (!inspection->in_links) {
        inspection->inspector->found(inspection->inspector->context, buf_string(&inspection->path));
        inspection->told = true;
    }
    return 0;
}

static int check_blob(struct inspection *inspection, const struct ref *ref)
{
    return absorb(inspection, scrub_check(inspection->inspector->scrub, ref));
}

/* The totals are part of the fingerprint: reading a page is what checks them. */
static int inspect_page(void *context, const struct ref *page, const struct totals *totals)
{
    struct visit *visit = context;
    struct inspection *inspection = visit->inspection;
    uint64_t faults = inspection->faults;
    AUTO_BUF claim = {0};

    buf_add(&claim, &visit->type->tag, 1);
    buf_add(&claim, totals, sizeof(*totals));
    uint64_t key = ref_fingerprint(page, buf_slice(&claim));
    if (table_find(&inspection->inspector->sound, key))
        return inspection->follow_links && totals->linked;
    TRY(check_blob(inspection, page));
    ARRAY_PUSH(visit->pages, visit->page_count, key);
    return inspection->faults == faults;
}

static int inspect_map(struct inspection *inspection, const struct map_type *type, struct map map,
                       int (*item)(void *context, struct slice key, struct slice value))
{
    struct visit visit = {inspection, type};
    const struct map_visitor visitor = {inspect_page, item, &visit};
    uint64_t faults = inspection->faults;
    int r = absorb(inspection, map_walk(inspection->inspector->blobs, type, &map, &visitor));

    for (size_t i = 0; r == 0 && inspection->faults == faults && i < visit.page_count; i++)
        table_add(&inspection->inspector->sound, visit.pages[i]);
    free(visit.pages);
    return r;
}

static int inspect_extent(void *context, struct slice key, struct slice value)
{
    const struct visit *visit = context;
    struct extent extent;

    TRY(extent_decode(key, value, &extent));
    return check_blob(visit->inspection, &extent.ref);
}

static int inspect_name(void *context, struct slice key, struct slice value);

static int inspect_entry(struct inspection *inspection, const struct entry *entry)
{
    for (size_t i = 0; i < entry->extent_count; i++)
        TRY(check_blob(inspection, &entry->extents[i].ref));
    if (ref_is_null(&entry->map.root))
        return 0;
    if (!S_ISDIR(entry->attrs.mode))
        return inspect_map(inspection, &extent_map, entry->map, inspect_extent);
    TRY(descent_enter(&inspection->descent, &entry->map));
    int r = inspect_map(inspection, &directory_map, entry->map, inspect_name);
    descent_leave(&inspection->descent);
    return r;
}

static int inspect_value(struct inspection *inspection, struct slice value)
{
    TRY(entry_decode(value, &inspection->entry));
    if (inspection->follow_links)
        TRY(tree_resolve(inspection->inspector->blobs, inspection->tree, &inspection->entry));
    return inspect_entry(inspection, &inspection->entry);
}

static int inspect_name(void *context, struct slice key, struct slice value)
{
    struct inspection *inspection = ((struct visit *)context)->inspection;
    size_t size = path_push(&inspection->path, key);
    int r = absorb(inspection, inspect_value(inspection, value));

    buf_truncate(&inspection->path, size);
    return r;
}

static int inspect_link(void *context, struct slice key, struct slice value)
{
    return inspect_value(((struct visit *)context)->inspection, value);
}

int inspect_tree(struct inspector *inspector, const struct ref *root, struct tree *tree)
{
    SCOPED(inspection_release) struct inspection inspection = {inspector, tree};
    int r = ref_is_null(root) ? 0 : scrub_check(inspector->scrub, root);

    if (r == 0)
        r = tree_load(inspector->blobs, root, tree);
    if (r < 0)
        return absorb(&inspection, r);

    inspection.in_links = true;
    TRY(inspect_map(&inspection, &link_map, tree->links, inspect_link));
    inspection.in_links = false;
    inspection.follow_links = inspection.faults > 0;
    TRY(absorb(&inspection, inspect_entry(&inspection, &tree->root)));
    if (inspection.faults && !inspection.told) {
        error_set("the table of hard links is damaged");
        inspector->found(inspector->context, NULL);
    }
    return inspection.faults == 0;
}
