/* A berth is one pod's use of a volume on this node: <state>/<id>/berth.json, and its cache beside
 * that. It is synced before anything is mounted and removed only once the work is stored, so the
 * driver keeps nothing in memory that a restart could lose. */
#pragma once

#include "store/base/buf.h"

struct berth {
    char *id;       /* the kubelet's volume id, a plain name */
    char *name;     /* <namespace>/<volume> */
    char *location; /* the prefix at the first publish, and the name */
    char *target;
    struct strings options; /* from the pod's attributes */
    bool published;         /* from the first working mount until unpublishing begins */
};
#define AUTO_BERTH SCOPED(berth_release) struct berth

void berth_release(struct berth *berth);

/* Returns 1, or 0 if the id has no berth. A cache whose record is missing is an error. */
int berth_load(const char *state, const char *id, struct berth *out);
int berth_save(const char *state, const struct berth *berth);
/* Deletes the record and the cache, as one step. */
int berth_remove(const char *state, const char *id);

char *berth_cache_path(const char *state, const char *id);
/* False if no mount got as far as writing there. */
bool berth_has_cache(const char *state, const char *id);

int berths_list(const char *state, struct strings *ids);
/* Ends the removals that a crash cut short. Call while nothing else uses the state. */
int berths_tidy(const char *state);
