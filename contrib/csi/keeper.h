/* The keeper runs the berthfs program for the driver. It lives in a pod of its own, so mounts are
 * in none of the driver's cgroups or namespaces, and only it holds the store's credentials.
 *
 * A connection carries one JSON request and one reply. Drivers are updated while older keepers
 * run, so add to this protocol and change nothing:
 *
 *     {"op": "start", "id", "label", "arguments"}    {"op": "find", "id"}
 *     {"op": "run", "arguments", "limit_ms"}         {"op": "await", "id"}
 *     -> {"status", "said"}, or {"error"} */
#pragma once

#include "store/base/buf.h"

/* Serves in the background. `program` is looked up in PATH, and must last. */
int keeper_start(const char *socket_path, const char *program);
/* Has every mount commit and end, and waits. -E_UNSTORED if one left work in its cache. */
int keeper_stop(void);

/* The exit statuses of the berthfs program that matter here. */
enum {
    EXIT_USAGE = 2,
    EXIT_RESCUED = 4,
    EXIT_SIGNALLED = 128, /* and above */
};

struct outcome {
    int status;
    char said[ERROR_MAX];
};

/* These are the driver's side. They fail only if the keeper could not do as asked. */

/* Starts a foreground mount under an id, unless one is running. Returns when it works, with status
 * 0, or has ended. Its log lines appear in the keeper's, under the label. */
int keeper_mount(const char *socket_path, const char *id, const char *label,
                 const struct strings *arguments, struct outcome *outcome);
/* Runs a command to its end, or kills it after limit_ms unless that is 0. */
int keeper_run(const char *socket_path, const struct strings *arguments, int limit_ms,
               struct outcome *outcome);
/* Returns 1 if a mount is running or starting under an id, else 0. */
int keeper_find(const char *socket_path, const char *id);
/* Returns once no mount is running under an id. */
int keeper_await(const char *socket_path, const char *id);
