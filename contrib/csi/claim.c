#include "contrib/csi/claim.h"

#include <string.h>

#include "store/base/clock.h"

enum {
    PATIENCE_MS = 2000
};

struct claim {
    struct claim *next;
    char *id;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the list */
static pthread_cond_t released = PTHREAD_COND_INITIALIZER;
static struct claim *claims;

static struct claim **find_link(const char *id)
{
    struct claim **link = &claims;

    while (*link && strcmp((*link)->id, id) != 0)
        link = &(*link)->next;
    return link;
}

int claim_take(const char *id, struct claim **out)
{
    int64_t deadline = clock_steady_ms() + PATIENCE_MS;

    HOLD(&lock);
    while (*find_link(id)) {
        int64_t left = deadline - clock_steady_ms();
        if (left <= 0)
            return fail(EALREADY, "earlier work on %s is still under way", id);
        clock_wait(&released, &lock, left);
    }
    *out = claims = memory_copy(&(struct claim){claims, string_copy(id)}, sizeof(*claims));
    return 0;
}

void claim_free(struct claim *claim)
{
    HOLD(&lock);
    *find_link(claim->id) = claim->next;
    free(claim->id);
    free(claim);
    pthread_cond_broadcast(&released);
}
