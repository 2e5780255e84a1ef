/* Checks a tree's inode numbers: each names one object, and each link count is the number of its
 * names. Going from one tree to the next costs only what differs between them. */
#pragma once

#include "store/tree/descent.h"
#include "store/tree/tree.h"

/* Zeroed but for the first two fields is the empty tree. */
struct audit {
    struct blobs *blobs;
    uint64_t next_ino; /* no inode may be this or above */
    struct tree tree;
    struct table inodes;
    size_t wrong; /* among those */
    struct descent descent;
};
#define AUTO_AUDIT SCOPED(audit_release) struct audit

void audit_release(struct audit *audit); /* leaves it at the empty tree */
/* -E_DAMAGED names an inode that is wrong. */
int audit_check(struct audit *audit, const struct tree *tree);
