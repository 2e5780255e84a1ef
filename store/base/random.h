/* Random bytes, straight from the kernel: a process cloned by a VM snapshot must not repeat the
 * ids and nonces of its twin, as a generator in its own memory would. */
#pragma once

#include <stddef.h>
#include <stdint.h>

void random_fill(void *out, size_t size);
uint64_t random_id(void); /* never 0 */
