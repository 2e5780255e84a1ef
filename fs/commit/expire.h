/* Applying the volume's expiry policy to a workspace. */
#pragma once

#include "fs/workspace/core.h"

/* Removes what has expired and is not open, as a user would, and adds the number of paths to
 * *count. Call while the base cannot change, without the workspace's lock. */
int expire_files(struct workspace *ws, uint64_t *count);
