/* A short, fixed time for tidying up in the store after an interruption or a timeout. */
#pragma once

#include "store/base/clock.h"
#include "store/base/memory.h"

/* Zeroed has not begun. */
struct grace {
    struct waiter waiter;
    const struct waiter *outer;
    int64_t until_ms;
};
#define AUTO_GRACE SCOPED(grace_end) struct grace

/* Replaces the thread's waiter by one that gives up in five seconds. Does nothing if begun. */
void grace_begin(struct grace *grace);
void grace_end(struct grace *grace);
