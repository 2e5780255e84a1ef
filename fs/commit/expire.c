#include "fs/commit/expire.h"

#include "fs/workspace/directory.h"
#include "fs/workspace/names.h"
#include "fs/workspace/nodes.h"

/* The base says which stored paths are worth loading. What goes is then decided from the cache
 * alone, which knows of renames, new files and new times. */

static int load_path(struct workspace *ws, const char *path)
{
    struct child child;
    struct node *node;

    TRY(directory_walk(ws, path, &child));
    return node_get_directory(ws, child.ino, &node) == 0 ? directory_complete(ws, node) : 0;
}

static int load_candidate(void *context, const char *path, const struct entry *entry)
{
    struct workspace *ws = context;
    int r = OPERATE(ws, load_path(ws, path));

    return r == -ENOENT || r == -ENOTDIR ? 0 : r;
}

struct sweep {
    struct workspace *ws;
    int64_t before_ms;
    uint64_t *count;
};

static bool is_old(const struct sweep *sweep, uint64_t ino)
{
    struct node *node;

    if (node_get(sweep->ws, ino, &node) < 0)
        return false;
    const struct timespec *changed = &node->entry.attrs.ctime;
    return (double)changed->tv_sec * 1e3 + (double)changed->tv_nsec / 1e6 <
           (double)sweep->before_ms;
}

/* Returns 1 if it removed the name. */
static int remove_if_unused(const struct sweep *sweep, const struct child *found)
{
    struct workspace *ws = sweep->ws;
    struct node *directory;
    struct node *node;
    struct child child;

    if (!child_load(ws->db, found->parent, found->name, &child) || child.ino != found->ino ||
        table_find(&ws->opens, child.ino))
        return 0;
    TRY(node_get(ws, child.parent, &directory));
    TRY(node_get(ws, child.ino, &node));
    if (node_is_directory(node) ? !node->complete || children_exist(ws->db, child.ino)
                                : !is_old(sweep, child.ino))
        return 0;

    /* Its other names are as old as they were, and so is its directory. */
    struct timespec directory_time = directory->entry.attrs.ctime;
    name_unlink_keeping_ctime(ws, directory, &child, node);
    directory->entry.attrs.ctime = directory_time;
    return 1;
}

static int next_child(struct workspace *ws, struct children *children, const struct child **child)
{
    *child = children_next_listed(ws->db, children);
    return *child != NULL;
}

static int sweep_directory(const struct sweep *sweep, uint64_t ino, const struct scope *scope)
{
    AUTO_FREE struct children *children = memory_new(sizeof(*children));
    struct workspace *ws = sweep->ws;
    const struct child *child = NULL;
    int r;

    children->parent = ino;
    while ((r = OPERATE(ws, next_child(ws, children, &child))) > 0 && child) {
        const struct scope *below;
        enum verdict verdict = scope_step(scope, child->name, S_ISDIR(child->type), &below);
        bool may_go = verdict == VERDICT_IN;

        if (S_ISDIR(child->type) && verdict != VERDICT_OUT) {
            may_go = scope_all_in(scope) && OPERATE(ws, is_old(sweep, child->ino)) == 1;
            TRY(sweep_directory(sweep, child->ino, below));
        }
        r = may_go ? OPERATE(ws, remove_if_unused(sweep, child)) : 0;
        TRY(r);
        *sweep->count += r;
        if (r && ws->stale)
            ws->stale(ws->stale_context, ino, child->name);
    }
    return r;
}

int expire_files(struct workspace *ws, uint64_t *count)
{
    int64_t now = clock_wall_ms();

    for (size_t i = 0; i < ws->policy.expiry_count; i++) {
        const struct expiry *expiry = &ws->policy.expiries[i];
        OWNED(rules) *pattern = rules_new();

        TRY(rules_include(pattern, expiry->glob));
        TRY(tree_find_expired(ws->blobs, &ws->base, expiry, now, load_candidate, ws));
        TRY(sweep_directory(&(struct sweep){ws, now - expiry->age_ms, count}, ROOT_INO,
                            rules_root(pattern)));
    }
    return 0;
}
