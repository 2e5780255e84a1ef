/* Checking stored bytes, past every cache. Each pack is fetched once and whole; after that, asking
 * about a blob that was sound costs no request. Keeps about 40 bytes a blob. */
#pragma once

#include "store/volume/volume.h"

struct scrub;

/* Read the head first: a pack that is not in the store now counts as missing. */
int scrub_new(struct volume *volume, struct scrub **out);
void scrub_free(struct scrub *scrub);
DEFINE_OWNED(scrub);

/* -E_DAMAGED unless the store holds this very blob at this very place. */
int scrub_check(struct scrub *scrub, const struct ref *ref);

/* Of the packs that were asked about. */
struct scrub_totals {
    uint64_t packs;
    uint64_t bytes;
};

/* Also adds the keys of those that are missing or damaged anywhere, even between live blobs. */
struct scrub_totals scrub_summary(const struct scrub *scrub, struct strings *damaged);
/* A table key that stands for a reference together with some more bytes. */
uint64_t ref_fingerprint(const struct ref *ref, struct slice more);
