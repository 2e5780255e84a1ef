/* A disk that can lose power. Linking this replaces fsync and fdatasync for the whole program,
 * SQLite included, and remembers of one directory what each of them made durable. */
#pragma once

#include "store/base/buf.h"

/* Which unsynced changes happened to reach the disk all the same. */
enum luck {
    LUCK_NONE,
    LUCK_DATABASE, /* the database's writes and the directory's entries, but no file data */
    LUCK_COUNT,
};

/* Starts watching a directory, or with NULL stops. `before` is called ahead of each sync there, one
 * call at a time. */
void disk_watch(const char *directory, void (*before)(void *context), void *context);
/* From `before`: writes into another directory what a power cut would leave now. */
void disk_image(enum luck luck, const char *target);
