/* Dropping paths from a tree: those that rules leave out, and those that have expired. */
#pragma once

#include "store/rules/rules.h"
#include "store/tree/editor.h"

/* Gives the tree without what is out of scope. */
int tree_rewrite(struct writer *writer, const struct tree *tree, struct rules *rules,
                 struct tree *out);

/* Files that a glob matches or covers go once their ctime is older than the age. So do the
 * directories below the pattern's top that are as old and are left empty. The top
 * is what the glob matches without its last names that hold wildcards. */
struct expiry {
    char *glob;
    int64_t age_ms;
};

typedef int (*expired_fn)(void *context, const char *path, const struct entry *entry);
/* Visits what has expired, a directory after what is in it. Directories and pages whose files
 * are all young enough are not read, so an old empty directory deep among them waits for them. */
int tree_find_expired(struct blobs *blobs, const struct tree *tree, const struct expiry *expiry,
                      int64_t now_ms, expired_fn visit, void *context);
/* Gives the tree without what has expired, and adds the number of paths dropped to *count. */
int tree_expire(struct writer *writer, const struct tree *tree, const struct expiry *expiries,
                size_t expiry_count, int64_t now_ms, struct tree *out, uint64_t *count);
