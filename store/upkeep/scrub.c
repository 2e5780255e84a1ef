#include "store/upkeep/scrub.h"

#include "store/base/clock.h"
#include "store/base/pool.h"
#include "store/format/pack_table.h"
#include "store/upkeep/mark.h"
#include "store/volume/head.h"

enum {
    THREADS = 4
};

struct scrub {
    struct volume *volume;
    struct inventory inventory; /* `holders` is set in packs that were asked about */
    pthread_mutex_t mutex;      /* guards the two tables while packs are being fetched */
    struct table verdicts;      /* from a blob's fingerprint to whether it is sound */
    struct table flawed;        /* the index of a pack, plus 1 */
};

struct job {
    struct scrub *scrub;
    size_t index;
};

uint64_t ref_fingerprint(const struct ref *ref, struct slice more)
{
    AUTO_BUF bytes = {0};
    uint8_t hash[HASH_SIZE];
    uint64_t key;

    ref_encode(ref, &bytes);
    buf_add(&bytes, more.data, more.size);
    keys_hash(NULL, buf_slice(&bytes), hash);
    memcpy(&key, hash, sizeof(key));
    return key | 1;
}

static void note_blob(struct scrub *scrub, size_t pack, const struct ref *ref, bool sound)
{
    uint64_t key = ref ? ref_fingerprint(ref, (struct slice){0}) : 0;

    HOLD(&scrub->mutex);
    if (key)
        table_add(&scrub->verdicts, key)->number = sound;
    if (!sound)
        table_add(&scrub->flawed, pack + 1);
}

static int check_head_copy(struct scrub *scrub, const struct stocked_pack *pack)
{
    AUTO_BUF stored = {0};
    AUTO_HEAD head = {0};
    int r = pack_read_head(volume_backend(scrub->volume), pack->id, pack->size, &stored);

    if (r > 0)
        r = head_decode(buf_slice(&stored), volume_keys(scrub->volume), &head);
    if (r != -E_DAMAGED)
        return r;
    note_blob(scrub, pack - scrub->inventory.packs, NULL, false);
    return 0;
}

static int check_pack(void *argument)
{
    AUTO_FREE struct job *job = argument;
    struct scrub *scrub = job->scrub;
    struct backend *backend = volume_backend(scrub->volume);
    const struct keys *keys = volume_keys(scrub->volume);
    struct pack_id id = scrub->inventory.packs[job->index].id;
    AUTO_PACK_TABLE table = {0};
    AUTO_BUF body = {0};
    AUTO_BUF raw = {0};

    int r = backend->ops->get(backend, pack_key(id).text, 0, 0, &body, NULL);
    if (r == 0)
        r = pack_table_decode(keys, id, buf_slice(&body), &table);
    if (r == -ENOENT || r == -E_DAMAGED) {
        note_blob(scrub, job->index, NULL, false);
        return 0;
    }
    TRY(r);
    for (size_t i = 0; i < table.count; i++) {
        const struct ref *ref = &table.refs[i];
        struct cursor cursor = cursor_of(buf_slice(&body));

        cursor_take(&cursor, ref->offset);
        struct slice stored = cursor_take(&cursor, ref->stored_size);
        buf_truncate(&raw, 0);
        note_blob(scrub, job->index, ref, !cursor.bad && blob_decode(keys, ref, stored, &raw) == 0);
    }
    return table.kind == BLOB_METADATA ? check_head_copy(scrub, &scrub->inventory.packs[job->index])
                                       : 0;
}

static int check_packs(struct scrub *scrub)
{
    OWNED(pool) *pool = pool_new(THREADS);

    for (size_t i = 0; i < scrub->inventory.count; i++) {
        const struct job job = {scrub, i};

        TRY(waiter_check());
        TRY(pool_wait(pool, THREADS));
        pool_submit(pool, check_pack, memory_copy(&job, sizeof(job)));
    }
    return pool_wait(pool, 0);
}

int scrub_new(struct volume *volume, struct scrub **out)
{
    OWNED(scrub) *scrub = memory_new(sizeof(*scrub));

    scrub->volume = volume;
    pthread_mutex_init(&scrub->mutex, NULL);
    TRY(inventory_list(&scrub->inventory, volume_backend(volume)));
    TRY(check_packs(scrub));
    *out = TAKE(scrub);
    return 0;
}

void scrub_free(struct scrub *scrub)
{
    inventory_release(&scrub->inventory);
    table_release(&scrub->verdicts);
    table_release(&scrub->flawed);
    pthread_mutex_destroy(&scrub->mutex);
    free(scrub);
}

int scrub_check(struct scrub *scrub, const struct ref *ref)
{
    struct stocked_pack *pack = inventory_pack(&scrub->inventory, ref->pack);
    struct table_slot *known =
        table_find(&scrub->verdicts, ref_fingerprint(ref, (struct slice){0}));
    bool sound = known && known->number;

    pack->holders = HOLDER_HISTORY;
    if (!pack->listed)
        return fail(E_DAMAGED, "%s is missing", pack_key(ref->pack).text);
    if (!known) { /* the pack's table is damaged, or does not have the blob */
        OWNED(blob) *blob = NULL;
        int r = blob_read_stored(volume_blobs(scrub->volume), ref, &blob);

        if (r < 0 && r != -E_DAMAGED)
            return r;
        sound = r == 0;
        note_blob(scrub, pack - scrub->inventory.packs, ref, sound);
    }
    return sound ? 0 : fail(E_DAMAGED, "%s is damaged", pack_key(ref->pack).text);
}

struct scrub_totals scrub_summary(const struct scrub *scrub, struct strings *damaged)
{
    struct scrub_totals totals = {0};

    for (size_t i = 0; i < scrub->inventory.count; i++) {
        const struct stocked_pack *pack = &scrub->inventory.packs[i];

        if (!pack->holders)
            continue;
        totals.packs++;
        totals.bytes += pack->size;
        if (!pack->listed || table_find(&scrub->flawed, i + 1))
            strings_add(damaged, pack_key(pack->id).text);
    }
    return totals;
}
