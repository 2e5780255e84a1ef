/* A stored file as one run of bytes, with zeroes for its holes. */
#pragma once

#include "store/format/entry.h"

int stream_file(struct blobs *blobs, const struct entry *file,
                int (*take)(void *context, struct slice bytes), void *context);
