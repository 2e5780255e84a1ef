/* Names of branches and snapshots. They share one namespace, apart from version numbers. */
#pragma once

#include "store/volume/head.h"

#define RESCUE_PREFIX "rescue/"

enum {
    REVISION_NAME_MAX = 200
};

bool name_is_number(const char *text);
/* -E_USAGE unless a user may give this name to a new branch or snapshot. */
int name_check(const char *name);
/* The same, then -EEXIST if a branch or snapshot has the name. */
int name_check_unused(struct blobs *blobs, const struct head *head, const char *name);
/* The same, then -EMLINK if there are too many branches. */
int name_check_new_branch(struct blobs *blobs, const struct head *head, const char *name);
