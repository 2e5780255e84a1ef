#include "store/volume/grace.h"

enum {
    GRACE_MS = 5000
};

static bool is_over(void *context)
{
    const struct grace *grace = context;

    return clock_steady_ms() >= grace->until_ms;
}

static void will_wait(void *context)
{
    const struct waiter *outer = ((const struct grace *)context)->outer;

    if (outer && outer->will_wait)
        outer->will_wait(outer->context);
}

void grace_begin(struct grace *grace)
{
    if (grace->until_ms)
        return;
    grace->until_ms = clock_steady_ms() + GRACE_MS;
    grace->waiter = (struct waiter){is_over, will_wait, grace};
    grace->outer = waiter_set(&grace->waiter);
}

void grace_end(struct grace *grace)
{
    if (grace->until_ms)
        waiter_set(grace->outer);
    grace->until_ms = 0;
}
