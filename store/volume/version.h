/* A version: one line of a volume's history. */
#pragma once

#include "store/format/ref.h"

/* Zeroed is version 0: the empty tree that a branch starts from. */
struct version {
    uint64_t number;
    uint64_t commit_id;  /* random */
    uint64_t parents[2]; /* 0 for none; the second is set in a merge */
    struct ref root;
    int64_t time_ms;
    char *branch;
    char *author;
    char *reason;          /* "unmount", "signal", "interval", "manual", "put", ... */
    char *message;         /* may be NULL */
    char *idempotency_key; /* may be NULL */
    struct buf rules;      /* in force, as rules_encode gives them */
    bool within_rules;     /* it is known to hold nothing that those rules leave out */
};
#define AUTO_VERSION SCOPED(version_release) struct version

void version_release(struct version *version);
void version_copy(struct version *to, const struct version *from); /* replaces what `to` held */
