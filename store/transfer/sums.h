/* SHA-256 of a stream, and lists of such sums as sha256sum(1) reads them. */
#pragma once

#include "store/format/ref.h"

struct sum;

struct sum *sum_new(void);
void sum_free(struct sum *sum);
DEFINE_OWNED(sum);

void sum_add(struct sum *sum, struct slice bytes);
/* Gives the sum, and starts again. */
int sum_finish(struct sum *sum, uint8_t hash[HASH_SIZE]);
/* The same, replacing `line` by a list's line for a path. */
int sum_finish_line(struct sum *sum, const char *path, struct buf *line);
