/* The value of --owner. */
#pragma once

#include <stdint.h>

/* Reads "UID:GID", or gives -E_USAGE. */
int owner_parse(const char *text, uint32_t *uid, uint32_t *gid);
