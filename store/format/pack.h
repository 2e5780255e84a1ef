/* One pack, built in memory by one thread and uploaded whole. Most code wants a writer instead. */
#pragma once

#include "store/format/blobs.h"

enum {
    PACK_TARGET = 8 << 20 /* start another pack once one is this big */
};

struct pack;

struct pack *pack_new(struct blobs *blobs, uint64_t lease, enum blob_kind kind);
void pack_free(struct pack *pack);
DEFINE_OWNED(pack);

struct pack_id pack_id(const struct pack *pack);
size_t pack_size(const struct pack *pack); /* 0 until it holds a blob of its own */
/* Adds 1 to BLOB_MAX bytes. With `reuse`, ref may name an equal blob in this or another pack. */
void pack_add(struct pack *pack, struct slice bytes, bool reuse, struct ref *ref);
/* Stores the pack, if it holds anything. Its references may be read once this succeeds. */
int pack_upload(struct pack *pack);
