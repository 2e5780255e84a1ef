/* Lets one thread at a time change a berth, and never keeps one berth waiting for another. */
#pragma once

#include "store/base/memory.h"

struct claim;

/* Waits briefly for the thread that has the id, then gives -EALREADY. */
int claim_take(const char *id, struct claim **out);
void claim_free(struct claim *claim);
DEFINE_OWNED(claim);
