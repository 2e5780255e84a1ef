/* The workspace-state.json in which the sandbox-volume library keeps a whole workspace, as a source
 * for an intake. It is held in memory. */
#pragma once

#include "store/transfer/intake.h"

enum {
    WORKSPACE_STATE_MAX = 1 << 30 /* bytes: twice the longest string that Node.js can write */
};

struct workspace_state;

/* Checks all of it: paths, sizes, hashes, and that the manifest and the files agree. */
int workspace_state_parse(struct slice text, struct workspace_state **out);
void workspace_state_free(struct workspace_state *state);
DEFINE_OWNED(workspace_state);

/* For intake_request.read. Files get mode 0644, and the time at which the state was saved. */
int workspace_state_read(void *state, struct intake *intake);
