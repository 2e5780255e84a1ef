/* Moving what the tips use out of mostly dead packs, into a new version of each branch. No older
 * version changes: the packs go when the last version that uses them is dropped. */
#pragma once

#include "store/upkeep/sweep.h"

/* Returns 1 if it made a version, else 0. */
int compact(struct volume *volume, const struct gc_options *options, struct survey *survey,
            struct gc_report *report);
