/* A three-way merge of trees, path by path. File contents are never merged. */
#pragma once

#include "store/tree/editor.h"

struct merge {
    const struct tree *base;
    const struct tree *ours;
    const struct tree *theirs;
    struct inode_range *inodes; /* for when one number would name two objects */
    /* If set, conflicts are only named: ours keeps the path, and theirs is kept beside it under
     * its name with this suffix. A change wins over a deletion. */
    const char *keep_both;
};

/* A path that the two sides changed differently (directory times aside) is a conflict: gives
 * -E_CONFLICT and adds the first hundred such paths to conflicts. A directory that one side deleted
 * stays for what the other side added to it. Replaces what out held. */
int tree_merge(struct writer *writer, const struct merge *merge, struct tree *out,
               struct strings *conflicts);
