/* Jobs on a bounded number of threads, which start on demand and end when the queue is empty. */
#pragma once

#include "store/base/memory.h"

struct pool;

struct pool *pool_new(unsigned threads);
/* Waits for every job first. */
void pool_free(struct pool *pool);
DEFINE_OWNED(pool);

/* Runs job(argument) in the order of submission; on the calling thread if none can be started.
 * Every job runs, also after one failed, so a job may own its argument. */
void pool_submit(struct pool *pool, int (*job)(void *argument), void *argument);
/* Waits until at most `most` jobs are unfinished, then returns the first failure so far. */
int pool_wait(struct pool *pool, size_t most);
