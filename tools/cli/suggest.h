/* "Did you mean": the known word nearest to one that was typed. */
#pragma once

#include <stddef.h>

struct suggestion {
    const char *typed;
    const char *best; /* NULL until something near enough is offered */
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *word);
