#include "store/tree/prune.h"

#include "store/tree/compare.h"
#include "store/tree/path.h"
#include "store/tree/walk.h"

static int remove_path(void *context, const char *path, const struct entry *entry)
{
    return tree_editor_remove(context, path);
}

int tree_rewrite(struct writer *writer, const struct tree *tree, struct rules *rules,
                 struct tree *out)
{
    OWNED(tree_editor) *editor = tree_editor_new(writer, tree, NULL);
    struct walk walk = {
        .rules = rules, .left_out = remove_path, .skip_all_in = true, .context = editor};

    tree_editor_keep_times(editor);
    TRY(tree_walk(writer_blobs(writer), tree, &walk));
    return tree_editor_finish(editor, out);
}

struct search {
    struct blobs *blobs;
    const struct tree *tree;
    int64_t limit_ms; /* what changed before this has expired */
    expired_fn visit;
    void *context;
    struct buf path;
    struct descent descent;
};

/* A directory being searched. */
struct searched {
    struct search *search;
    const struct scope *scope; /* under the glob */
    const struct scope *top;   /* under the glob's top; NULL once at or below it */
    uint64_t expired;          /* of its items */
};

static bool is_old(const struct search *search, struct timespec time)
{
    return (__int128)time.tv_sec * 1000 + time.tv_nsec / 1000000 < search->limit_ms;
}

static bool holds_only_young_files(const struct search *search, const struct totals *totals)
{
    return totals->files && !totals->linked &&
           !is_old(search, (struct timespec){totals->oldest_ctime});
}

static int search_page(void *context, const struct ref *page, const struct totals *totals)
{
    const struct searched *directory = context;

    return totals->subdirectories || !holds_only_young_files(directory->search, totals);
}

static int search_item(void *context, struct slice name, struct slice value);

/* Returns 1 if all that a directory holds has expired, else 0. */
static int search_directory(struct searched *directory, const struct map *map)
{
    struct search *search = directory->search;
    struct map_visitor visitor = {search_page, search_item, directory};

    TRY(descent_enter(&search->descent, map));
    TRY(map_walk(search->blobs, &directory_map, map, &visitor));
    descent_leave(&search->descent);
    return directory->expired == map->totals.items;
}

/* Returns 1 if the entry at the search's path has expired, else 0. */
static int search_entry(const struct searched *parent, const struct entry *entry)
{
    struct search *search = parent->search;
    const char *name = path_last(buf_string(&search->path));
    struct searched below = {search};
    enum verdict verdict =
        scope_step(parent->scope, name, S_ISDIR(entry->attrs.mode), &below.scope);
    bool old = verdict == VERDICT_IN && is_old(search, entry->attrs.ctime);

    if (verdict == VERDICT_OUT || !S_ISDIR(entry->attrs.mode))
        return old;
    if (!parent->top && holds_only_young_files(search, &entry->map.totals))
        return 0;
    if (parent->top && scope_step(parent->top, name, true, &below.top) == VERDICT_IN)
        below.top = NULL;
    int emptied = search_directory(&below, &entry->map);

    return emptied <= 0 ? emptied : old && !parent->top;
}

static int search_item(void *context, struct slice name, struct slice value)
{
    struct searched *directory = context;
    struct search *search = directory->search;
    OWNED(named) *named = NULL;

    TRY(named_decode(search->blobs, search->tree, value, &named));
    size_t parent = path_push(&search->path, name);
    int expired = search_entry(directory, &named->entry);

    TRY(expired);
    if (expired) {
        directory->expired++;
        TRY(search->visit(search->context, buf_string(&search->path), &named->entry));
    }
    buf_truncate(&search->path, parent);
    return 0;
}

/* Gives a glob without its last names that hold wildcards. */
static char *top_of(const char *glob)
{
    const char *end = glob;
    struct slice name;

    for (const char *rest = glob; path_next(&rest, &name);) {
        bool wild = memchr(name.data, '*', name.size) || memchr(name.data, '?', name.size);

        if (!wild && slice_compare(name, slice_of_string(".")) != 0)
            end = rest;
    }
    return string_format("%.*s", (int)(end - glob), glob);
}

static void search_release(struct search *search)
{
    buf_release(&search->path);
    descent_release(&search->descent);
}

int tree_find_expired(struct blobs *blobs, const struct tree *tree, const struct expiry *expiry,
                      int64_t now_ms, expired_fn visit, void *context)
{
    SCOPED(search_release)
    struct search search = {blobs, tree, now_ms - expiry->age_ms, visit, context};
    AUTO_FREE char *top = top_of(expiry->glob);
    OWNED(rules) *glob_rules = rules_new();
    OWNED(rules) *top_rules = rules_new();

    TRY(rules_include(glob_rules, expiry->glob));
    if (*top)
        TRY(rules_include(top_rules, top));
    struct searched root = {&search, rules_root(glob_rules), *top ? rules_root(top_rules) : NULL};

    TRY(search_directory(&root, &tree->root.map));
    return 0;
}

struct reaper {
    struct tree_editor *editor;
    uint64_t count;
};

static int reap(void *context, const char *path, const struct entry *entry)
{
    struct reaper *reaper = context;

    reaper->count++;
    return tree_editor_remove(reaper->editor, path);
}

int tree_expire(struct writer *writer, const struct tree *tree, const struct expiry *expiries,
                size_t expiry_count, int64_t now_ms, struct tree *out, uint64_t *count)
{
    OWNED(tree_editor) *editor = tree_editor_new(writer, tree, NULL);
    struct reaper reaper = {editor};
    AUTO_TREE left = {0};

    tree_editor_keep_times(editor);
    tree_copy(&left, tree);
    for (size_t i = 0; i < expiry_count; i++) {
        TRY(tree_find_expired(writer_blobs(writer), &left, &expiries[i], now_ms, reap, &reaper));
        TRY(tree_editor_finish(editor, &left));
    }
    tree_copy(out, &left);
    *count += reaper.count;
    return 0;
}
