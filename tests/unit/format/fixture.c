#include "tests/unit/format/fixture.h"

#include "store/base/file.h"

void check_result(int r, int expected, const char *words, const char *file, int line)
{
    if (r == expected && (!words || strstr(error_message(), words)))
        return;
    print_error("gave %d and not %d: %s\n", r, expected, error_message());
    _fail(file, line);
}

void assert_slices_equal(struct slice a, struct slice b)
{
    assert_int_equal(a.size, b.size);
    assert_int_equal(slice_compare(a, b), 0);
}

static void open_blobs(struct fixture *f)
{
    f->blobs = blobs_new(f->backend, f->keys);
    f->writer = writer_new(f->blobs, LEASE);
    faulty_reset_counts(f->backend);
}

int fixture_setup(void **state)
{
    struct fixture *f = memory_new(sizeof(*f));

    f->store = ram_store_new();
    f->backend = faulty_new(ram_backend_new(f->store, ""));
    f->directory = string_format("%s/berthfs-test-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    f->seed = 1;
    open_blobs(f);
    *state = f;
    return mkdtemp(f->directory) ? 0 : -1;
}

int fixture_teardown(void **state)
{
    AUTO_FREE struct fixture *f = *state;
    AUTO_FREE char *directory = f->directory;

    writer_free(f->writer);
    blobs_free(f->blobs);
    keys_drop(&f->keys);
    backend_free(f->backend);
    ram_store_free(f->store);
    return directory_remove_all(directory);
}

void fixture_restart(struct fixture *f)
{
    writer_free(f->writer);
    blobs_free(f->blobs);
    open_blobs(f);
}

void fixture_reopen(struct fixture *f)
{
    assert_ok(writer_flush(f->writer));
    fixture_restart(f);
}

void fixture_encrypt(struct fixture *f)
{
    f->keys = keys_new();
    fixture_restart(f);
}

uint64_t gets_made(const struct fixture *f)
{
    return faulty_counted(f->backend).of_kind[REQUEST_GET];
}

static uint64_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
    uint64_t mixed = (*seed ^ *seed >> 31) * 0x9e3779b97f4a7c15ULL;
    return mixed ^ mixed >> 29;
}

uint64_t random_below(struct fixture *f, uint64_t limit)
{
    return next_random(&f->seed) % limit;
}

struct slice random_bytes(struct fixture *f, size_t size, struct buf *out)
{
    uint64_t seed = next_random(&f->seed);

    buf_truncate(out, 0);
    uint8_t *bytes = buf_extend(out, size + sizeof(seed));
    for (size_t at = 0; at < size; at += sizeof(seed)) {
        uint64_t word = next_random(&seed);
        memcpy(bytes + at, &word, sizeof(word));
    }
    buf_truncate(out, size);
    return buf_slice(out);
}

struct ref add_random(struct fixture *f, enum blob_kind kind, size_t size)
{
    AUTO_BUF bytes = {0};
    struct ref ref;

    assert_ok(writer_add(f->writer, kind, random_bytes(f, size, &bytes), &ref));
    return ref;
}

int try_read(struct fixture *f, const struct ref *ref, enum blob_kind kind)
{
    OWNED(blob) *blob = NULL;

    return blob_read(f->blobs, ref, kind, &blob);
}
