/* An entry's extended attributes, in their stored form: sorted by name, no bytes for none. */
#pragma once

#include "store/base/buf.h"

/* Checks the order and the limits. */
bool xattrs_valid(struct slice list);
/* Steps through a list; false at its end. Names hold no NUL and do not end in one. */
bool xattrs_next(struct cursor *list, struct slice *name, struct slice *value);
bool xattrs_get(struct slice list, const char *name, struct slice *value);
/* -ERANGE for a name that is empty or over 255 bytes, -E2BIG for a value over 64 KiB, -ENOSPC
 * past ENTRY_XATTRS_MAX. */
int xattrs_set(struct buf *list, const char *name, struct slice value);
bool xattrs_remove(struct buf *list, const char *name); /* false if it was not there */
