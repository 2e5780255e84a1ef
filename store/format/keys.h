/* Hashing and encryption. A volume's keys come from one random data key, which the head keeps
 * wrapped by the user's key. NULL keys stand for a volume that is not encrypted. */
#pragma once

#include "store/format/ref.h"

enum {
    KEY_SIZE = 32,
    SEAL_OVERHEAD = 28, /* a nonce and a tag */
};

struct user_key {
    uint8_t bytes[KEY_SIZE];
};

/* Reads a file of 32 bytes, raw or as hex. */
int user_key_load(const char *path, struct user_key *key);

struct keys;

struct keys *keys_new(void);
void keys_free(struct keys *keys);
DEFINE_OWNED(keys);

void keys_wrap(const struct keys *keys, const struct user_key *key, struct buf *out);
/* -EKEYREJECTED for the wrong key. */
int keys_unwrap(struct slice wrapped, const struct user_key *key, struct keys **out);

/* SHA-256, or HMAC-SHA-256 under keys. */
void keys_hash(const struct keys *keys, struct slice bytes, uint8_t hash[HASH_SIZE]);
/* Adds bytes to out: as they are, or encrypted under keys, which also authenticates `context`. */
void keys_seal(const struct keys *keys, struct slice bytes, struct slice context, struct buf *out);
/* Adds what was sealed to out. -E_DAMAGED if it was altered. */
int keys_open(const struct keys *keys, struct slice sealed, struct slice context, struct buf *out);
