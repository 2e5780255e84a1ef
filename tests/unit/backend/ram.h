/* A store in memory, for tests. Any number of backends and threads may share one. */
#pragma once

#include "store/backend/backend.h"

struct ram_store;

struct ram_store *ram_store_new(void);
/* An independent store with the same objects and clock. */
struct ram_store *ram_store_clone(struct ram_store *store);
/* The objects live on until the last of the store's backends is freed too. */
void ram_store_free(struct ram_store *store);
DEFINE_OWNED(ram_store);

/* Opens the store at a prefix, "" or ending in '/'. Its `local` is false. */
struct backend *ram_backend_new(struct ram_store *store, const char *prefix);

/* The clock starts at RAM_STORE_EPOCH_MS and moves only through these. */
#define RAM_STORE_EPOCH_MS INT64_C(1700000000000)
void ram_store_set_clock(struct ram_store *store, int64_t ms);
void ram_store_advance(struct ram_store *store, int64_t ms);

/* A store that takes every put for PUT_ALWAYS, as some real ones do. */
void ram_store_ignore_conditions(struct ram_store *store, bool ignore);

/* Looking and meddling. None of these counts as a request. */
void ram_store_keys(struct ram_store *store, const char *prefix, struct strings *out); /* sorted */
size_t ram_store_count(struct ram_store *store, const char *prefix);
uint64_t ram_store_bytes(struct ram_store *store, const char *prefix);
bool ram_store_read(struct ram_store *store, const char *key, struct buf *out);
void ram_store_write(struct ram_store *store, const char *key, struct slice body);
bool ram_store_delete(struct ram_store *store, const char *key);
/* Inverts one byte; false if there is no such byte. */
bool ram_store_damage(struct ram_store *store, const char *key, uint64_t offset);
/* Whether these bytes occur in any object. */
bool ram_store_contains(struct ram_store *store, struct slice bytes);
