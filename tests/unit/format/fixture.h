/* What the tests of the format share: blobs on a counted store in memory, and seeded bytes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail

#include "store/format/content.h"
#include "tests/unit/backend/faulty.h"
#include "tests/unit/backend/ram.h"

enum {
    KIB = 1 << 10,
    MIB = 1 << 20,
    LEASE = 7,
};

#define assert_ok(call) check_result(call, 0, NULL, __FILE__, __LINE__)
#define assert_fails(call, code, words) check_result(call, -(code), words, __FILE__, __LINE__)
void check_result(int r, int expected, const char *words, const char *file, int line);
void assert_slices_equal(struct slice a, struct slice b);

struct fixture {
    struct ram_store *store;
    struct backend *backend; /* faulty */
    struct keys *keys;
    struct blobs *blobs;
    struct writer *writer;
    char *directory; /* empty at first */
    uint64_t seed;
};

int fixture_setup(void **state);
int fixture_teardown(void **state);
#define TEST(name) cmocka_unit_test_setup_teardown(name, fixture_setup, fixture_teardown)

/* Flushes the writer, then starts again with empty caches and counts. */
void fixture_reopen(struct fixture *f);
/* The same, dropping what the writer holds. */
void fixture_restart(struct fixture *f);
void fixture_encrypt(struct fixture *f);
uint64_t gets_made(const struct fixture *f);

uint64_t random_below(struct fixture *f, uint64_t limit);
/* Replaces out with bytes that do not compress. */
struct slice random_bytes(struct fixture *f, size_t size, struct buf *out);
struct ref add_random(struct fixture *f, enum blob_kind kind, size_t size);
int try_read(struct fixture *f, const struct ref *ref, enum blob_kind kind);
