#include "tests/unit/backend/ram.h"

#include <inttypes.h>
#include <stdio.h>

struct ram_object {
    char *key;
    struct buf body;
    int64_t modified_ms;
    uint64_t generation;
};

struct ram_store {
    atomic_uint references;
    pthread_mutex_t lock;       /* guards all below */
    struct ram_object *objects; /* sorted by key */
    size_t count;
    uint64_t generation;
    int64_t clock_ms;
    bool ignores_conditions;
};

struct ram_backend {
    struct backend backend;
    struct ram_store *store;
    char *prefix;
};

static size_t first_from(const struct ram_store *store, const char *key)
{
    size_t low = 0;

    for (size_t high = store->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (strcmp(store->objects[middle].key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_under(const struct ram_store *store, size_t at, const char *prefix)
{
    return at < store->count && !strncmp(store->objects[at].key, prefix, strlen(prefix));
}

static struct ram_object *find(const struct ram_store *store, const char *key)
{
    size_t at = first_from(store, key);

    return at < store->count && !strcmp(store->objects[at].key, key) ? &store->objects[at] : NULL;
}

static struct ram_object *set(struct ram_store *store, const char *key, struct slice body)
{
    struct ram_object *object = find(store, key);

    if (!object) {
        size_t at = first_from(store, key);
        store->objects = memory_resize(store->objects, (store->count + 1) * sizeof(*object));
        object = &store->objects[at];
        memmove(object + 1, object, (store->count++ - at) * sizeof(*object));
        *object = (struct ram_object){.key = string_copy(key)};
    }
    buf_set(&object->body, body);
    object->modified_ms = store->clock_ms;
    object->generation = ++store->generation;
    return object;
}

static struct etag etag_of(const struct ram_object *object)
{
    struct etag etag = {0};

    snprintf(etag.text, sizeof(etag.text), "%" PRIu64, object->generation);
    return etag;
}

struct ram_store *ram_store_new(void)
{
    struct ram_store *store = memory_new(sizeof(*store));

    store->references = 1;
    store->clock_ms = RAM_STORE_EPOCH_MS;
    pthread_mutex_init(&store->lock, NULL);
    return store;
}

struct ram_store *ram_store_clone(struct ram_store *store)
{
    struct ram_store *clone = ram_store_new();
    HOLD(&store->lock);

    for (size_t i = 0; i < store->count; i++) {
        const struct ram_object *from = &store->objects[i];
        struct ram_object *to = set(clone, from->key, buf_slice(&from->body));
        to->modified_ms = from->modified_ms;
        to->generation = from->generation;
    }
    clone->generation = store->generation;
    clone->clock_ms = store->clock_ms;
    return clone;
}

void ram_store_free(struct ram_store *store)
{
    if (--store->references)
        return;
    for (size_t i = 0; i < store->count; i++) {
        free(store->objects[i].key);
        buf_release(&store->objects[i].body);
    }
    free(store->objects);
    pthread_mutex_destroy(&store->lock);
    free(store);
}

void ram_store_set_clock(struct ram_store *store, int64_t ms)
{
    HOLD(&store->lock);
    store->clock_ms = ms;
}

void ram_store_advance(struct ram_store *store, int64_t ms)
{
    HOLD(&store->lock);
    store->clock_ms += ms;
}

void ram_store_ignore_conditions(struct ram_store *store, bool ignore)
{
    HOLD(&store->lock);
    store->ignores_conditions = ignore;
}

void ram_store_keys(struct ram_store *store, const char *prefix, struct strings *out)
{
    HOLD(&store->lock);

    for (size_t at = first_from(store, prefix); is_under(store, at, prefix); at++)
        strings_add(out, store->objects[at].key);
}

size_t ram_store_count(struct ram_store *store, const char *prefix)
{
    SCOPED(strings_release) struct strings keys = {0};

    ram_store_keys(store, prefix, &keys);
    return keys.count;
}

uint64_t ram_store_bytes(struct ram_store *store, const char *prefix)
{
    uint64_t bytes = 0;
    HOLD(&store->lock);

    for (size_t at = first_from(store, prefix); is_under(store, at, prefix); at++)
        bytes += store->objects[at].body.size;
    return bytes;
}

bool ram_store_read(struct ram_store *store, const char *key, struct buf *out)
{
    HOLD(&store->lock);
    const struct ram_object *object = find(store, key);

    if (object)
        buf_set(out, buf_slice(&object->body));
    return object;
}

void ram_store_write(struct ram_store *store, const char *key, struct slice body)
{
    HOLD(&store->lock);
    set(store, key, body);
}

bool ram_store_delete(struct ram_store *store, const char *key)
{
    HOLD(&store->lock);
    struct ram_object *object = find(store, key);

    if (!object)
        return false;
    free(object->key);
    buf_release(&object->body);
    memmove(object, object + 1, (store->objects + --store->count - object) * sizeof(*object));
    return true;
}

bool ram_store_damage(struct ram_store *store, const char *key, uint64_t offset)
{
    HOLD(&store->lock);
    struct ram_object *object = find(store, key);

    if (!object || offset >= object->body.size)
        return false;
    object->body.data[offset] ^= 0xff;
    return true;
}

bool ram_store_contains(struct ram_store *store, struct slice bytes)
{
    HOLD(&store->lock);

    for (size_t i = 0; i < store->count; i++) {
        const struct buf *body = &store->objects[i].body;
        if (memmem(buf_string(body), body->size, bytes.data, bytes.size))
            return true;
    }
    return false;
}

static struct ram_store *store_of(struct backend *backend)
{
    return ((struct ram_backend *)backend)->store;
}

static char *full_key(struct backend *backend, const char *key)
{
    return string_format("%s%s", ((struct ram_backend *)backend)->prefix, key);
}

static int get(struct backend *backend, const char *key, uint64_t offset, uint64_t size,
               struct buf *out, struct etag *etag)
{
    AUTO_FREE char *full = full_key(backend, key);
    HOLD(&store_of(backend)->lock);
    const struct ram_object *object = find(store_of(backend), full);

    backend->stats.requests++;
    if (!object)
        return fail(ENOENT, "%s/%s does not exist", backend->location, key);
    size_t start = MIN(offset, object->body.size);
    size_t rest = object->body.size - start;
    buf_set(out, slice_of(buf_string(&object->body) + start, size ? MIN(size, rest) : rest));
    backend->stats.bytes_received += out->size;
    if (etag)
        *etag = etag_of(object);
    return 0;
}

static bool condition_holds(const struct ram_object *object, const struct put *put)
{
    if (put->mode == PUT_IF_MATCH)
        return object && !strcmp(etag_of(object).text, put->expected->text);
    return put->mode == PUT_ALWAYS || !object;
}

static int put(struct backend *backend, const struct put *request, struct etag *etag)
{
    struct ram_store *store = store_of(backend);
    AUTO_FREE char *full = full_key(backend, request->key);
    HOLD(&store->lock);

    backend->stats.requests++;
    backend->stats.bytes_sent += request->body.size;
    if (!store->ignores_conditions && !condition_holds(find(store, full), request))
        return fail(EEXIST, "%s/%s was changed meanwhile", backend->location, request->key);
    const struct ram_object *object = set(store, full, request->body);
    if (etag)
        *etag = etag_of(object);
    return 0;
}

/* Finds the first entry after the key in `last`, and leaves that entry's key there. */
static bool next_entry(struct ram_store *store, const char *prefix, bool folded, struct buf *last,
                       struct object *out)
{
    HOLD(&store->lock);

    for (size_t at = first_from(store, last->size ? buf_string(last) : prefix);
         is_under(store, at, prefix); at++) {
        const struct ram_object *object = &store->objects[at];
        const char *slash = folded ? strchr(object->key + strlen(prefix), '/') : NULL;
        struct slice key =
            slash ? slice_of(object->key, slash + 1 - object->key) : slice_of_string(object->key);
        if (!slice_compare(key, buf_slice(last)))
            continue;
        buf_set(last, key);
        out->size = slash ? 0 : object->body.size;
        out->modified_ms = slash ? 0 : object->modified_ms;
        return true;
    }
    return false;
}

static int list(struct backend *backend, const char *prefix, bool folded, object_fn visit,
                void *context)
{
    AUTO_FREE char *full = full_key(backend, prefix);
    AUTO_BUF last = {0};
    struct object object;

    backend->stats.requests++;
    while (next_entry(store_of(backend), full, folded, &last, &object)) {
        object.key = buf_string(&last) + strlen(full) - strlen(prefix);
        TRY(visit(context, &object));
    }
    return 0;
}

static int remove_objects(struct backend *backend, const char *const *keys, size_t count)
{
    backend->stats.requests++;
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *full = full_key(backend, keys[i]);
        ram_store_delete(store_of(backend), full);
    }
    return 0;
}

static int64_t now(struct backend *backend)
{
    HOLD(&store_of(backend)->lock);
    return store_of(backend)->clock_ms;
}

static void release(struct backend *backend)
{
    ram_store_free(store_of(backend));
    free(((struct ram_backend *)backend)->prefix);
    free(backend->location);
    free(backend);
}

struct backend *ram_backend_new(struct ram_store *store, const char *prefix)
{
    static const struct backend_ops ops = {get, put, list, remove_objects, now, release};
    struct ram_backend *ram = memory_new(sizeof(*ram));

    store->references++;
    ram->store = store;
    ram->prefix = string_copy(prefix);
    ram->backend.ops = &ops;
    ram->backend.location = string_format("ram://store/%s", prefix);
    ram->backend.location[strlen(ram->backend.location) - 1] = '\0';
    return &ram->backend;
}
