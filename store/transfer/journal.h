/* Records to be read again in the order written: in memory while they are few, then in a temporary
 * file without a name. Zeroed is empty. */
#pragma once

#include <stdio.h>

#include "store/base/buf.h"

struct journal {
    FILE *spill;
    uint64_t spilled; /* bytes: blocks of records, each after its size */
    struct buf recent;
};

void journal_release(struct journal *journal);
int journal_add(struct journal *journal, struct slice record);
int journal_replay(const struct journal *journal, int (*visit)(void *context, struct slice record),
                   void *context);
