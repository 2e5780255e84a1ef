#include "tests/fuzz/fuzz.h"

#include <stdio.h>

#include "tests/unit/backend/ram.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned random);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
void __wrap_keys_hash(const struct keys *keys, struct slice bytes, uint8_t hash[HASH_SIZE]);

static const struct pack_id image_pack = {1, 1};
static struct ram_store *store;
static struct backend *backend;
static struct buf *seeds;
static size_t seed_count;

void __wrap_keys_hash(const struct keys *keys, struct slice bytes, uint8_t hash[HASH_SIZE])
{
    memset(hash, 0, HASH_SIZE);
}

void require(bool holds)
{
    if (holds)
        return;
    fprintf(stderr, "a requirement does not hold; the latest error: %s\n", error_message());
    abort();
}

void seed_add(struct slice input)
{
    require(fuzz_one(input) == 0);
    ARRAY_PUSH(seeds, seed_count, (struct buf){0});
    buf_set(&seeds[seed_count - 1], input);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    store = ram_store_new();
    backend = ram_backend_new(store, "");
    backend->local = true;
    fuzz_seeds();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_one(slice_of(data, size));
    return 0;
}

/* The first mutations are the seeds. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned random)
{
    static size_t next;

    if (next == seed_count || seeds[next].size > most)
        return LLVMFuzzerMutate(data, size, most);
    memcpy(data, seeds[next].data, seeds[next].size);
    return seeds[next++].size;
}

static struct ref ref_at(size_t offset, size_t size)
{
    return (struct ref){.pack = image_pack, .offset = offset, .stored_size = size, .size = size};
}

struct ref image_add(struct buf *image, struct slice blob)
{
    if (!image->size)
        buf_add(image, "\0", 2);
    buf_add(image, blob.data, blob.size);
    return ref_at(image->size - blob.size, blob.size);
}

struct map image_add_page(struct buf *image, const struct map_type *type, unsigned level,
                          struct buf *items)
{
    struct map map = {0};
    AUTO_BUF page = {0};
    size_t count = 0;

    for (struct cursor cursor = cursor_of(buf_slice(items)); cursor.rest.size; count++) {
        struct slice key = cursor_slice(&cursor);
        struct totals totals;
        require(page_measure(type, level, key, cursor_slice(&cursor), &totals) == 0);
        require(totals_add(&map.totals, &totals) == 0);
    }
    page_encode(type, level, count, buf_slice(items), &page);
    map.root = image_add(image, buf_slice(&page));
    buf_truncate(items, 0);
    return map;
}

struct map image_add_parent(struct buf *image, const struct map_type *type, struct slice first,
                            const struct map *child)
{
    AUTO_BUF items = {0};
    AUTO_BUF value = {0};

    map_encode(child, &value);
    page_add_item(&items, first, buf_slice(&value));
    return image_add_page(image, type, 1, &items);
}

void image_finish(struct buf *image, struct slice top)
{
    struct ref ref = image_add(image, top);

    image->data[0] = ref.offset >> 8;
    image->data[1] = ref.offset;
}

struct blobs *image_open(struct slice image, struct ref *top)
{
    size_t offset =
        image.size < 2 ? 0 : MIN(image.size, (size_t)image.data[0] << 8 | image.data[1]);

    ram_store_write(store, pack_key(image_pack).text, image);
    *top = ref_at(offset, image.size - offset);
    return blobs_new(backend, NULL);
}
