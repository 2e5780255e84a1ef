/* Builds and checks trees, for tests. Any failure fails the test. */
#pragma once

#include "store/tree/editor.h"

/* A store in memory with a writer on it. The backend is a faulty one. */
struct grove {
    struct backend *backend;
    struct blobs *blobs;
    struct writer *writer;
    struct inode_range inodes;
};
#define AUTO_GROVE SCOPED(grove_release) struct grove

struct grove grove_new(void);
void grove_release(struct grove *grove);
/* Sends what was written, and goes on with empty caches and no requests counted. */
void grove_go_cold(struct grove *grove);

/* Changes a tree by steps with spaces between them:
 *
 *     a/b=text   a file          a/c/   a directory      -a/b   removes a path
 *     l>target   a symlink       h:a/b  another name for a/b
 *
 * A file or directory may end in @SECONDS, its times; they are 0 otherwise. */
void trees_edit(struct writer *writer, struct inode_range *inodes, struct tree *tree,
                const char *steps);
/* Checks that inode numbers are unique and that the link table counts its names. */
void trees_check(struct blobs *blobs, const struct tree *tree);
/* Checks a tree, and that it lists as expected: "a/ a/b=text h=text l>target". */
void trees_expect(struct blobs *blobs, const struct tree *tree, const char *expected);
