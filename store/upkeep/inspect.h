/* Finding the paths of a tree that damage affects. What was sound in one tree is not looked at
 * again in the next. */
#pragma once

#include "store/base/table.h"
#include "store/tree/tree.h"
#include "store/upkeep/scrub.h"

struct inspector {
    struct blobs *blobs;
    struct scrub *scrub;
    /* Told with the problem as the current error message. path is NULL if none is known. */
    void (*found)(void *context, const char *path);
    void *context;
    struct table sound; /* fingerprints of pages with no damage below them */
};

void inspector_release(struct inspector *inspector);
/* Returns 1 and the tree if it is sound, or 0 after telling of damage. */
int inspect_tree(struct inspector *inspector, const struct ref *root, struct tree *tree);
