#include "store/upkeep/repair.h"
#include "tests/unit/upkeep/world.h"

static int repair(struct ram_store *store, const struct user_key *key, struct repair_report *report)
{
    OWNED(backend) *backend = ram_backend_new(store, "");

    return volume_repair(backend, key, false, report);
}

static void a_damaged_or_missing_head_comes_back_with_history(void **state)
{
    const struct user_key secret = {{1}};

    for (int i = 0; i < 4; i++) {
        const struct user_key *key = i % 2 ? &secret : NULL;
        OWNED(ram_store) *store = ram_store_new();
        OWNED(volume) *volume = open_keyed(store, key);
        AUTO_REPAIR_REPORT report = {0};

        commit(volume, "a=1:5000");
        commit(volume, "b=2:5000");
        assert_ok(try_snapshot(volume, "first", "1"));
        uint64_t first = digest_of(store, key, "1"), tip = digest_of(store, key, NULL);
        assert_true(i < 2 ? ram_store_damage(store, HEAD_KEY, 30)
                          : ram_store_delete(store, HEAD_KEY));
        assert_int_equal(repair(store, &(struct user_key){{2}}, &report), -EKEYREJECTED);
        assert_ok(repair(store, key, &report));
        assert_true(report.head_rebuilt && !report.catalog_rebuilt && !report.saved.count);
        assert_int_equal(digest_of(store, key, "first"), first);
        assert_int_equal(digest_of(store, key, NULL), tip);
        assert_sound(store, key);
    }
}

static void a_sound_volume_and_an_empty_place_are_left_alone(void **state)
{
    OWNED(ram_store) *store = ram_store_new();
    AUTO_REPAIR_REPORT report = {0};

    assert_int_equal(repair(store, NULL, &report), -ENOENT);
    assert_int_equal(ram_store_count(store, ""), 0);
    OWNED(volume) *volume = open_in(store);
    commit(volume, "a=1:5000");
    assert_ok(volume_repair(volume_backend(volume), NULL, false, &report));
    assert_false(report.head_rebuilt || report.catalog_rebuilt);
}

static void old_leases_are_fenced_and_no_number_is_given_twice(void **state)
{
    OWNED(ram_store) *store = ram_store_new();
    OWNED(volume) *volume = open_in(store);
    OWNED(lease) *old = NULL;
    OWNED(lease) *new = NULL;
    AUTO_REPAIR_REPORT report = {0};
    AUTO_VERSION lost = {0};

    commit(volume, "a=1:5000");
    commit(volume, "b=2:10");
    assert_ok(volume_resolve(volume, NULL, &lost));
    assert_ok(lease_acquire(volume, &(struct lease_request){0}, &old));
    ram_store_delete(store, pack_key(lost.root.pack).text);
    ram_store_delete(store, HEAD_KEY);
    assert_ok(repair(store, NULL, &report));

    assert_true(commit(volume, "c=3:10") > (int)lost.number);
    assert_ok(lease_acquire(volume, &(struct lease_request){0}, &new));
    assert_true(lease_inodes(new).next >= lease_inodes(old).end);
    assert_ok(volume_refresh(volume));
    AUTO_HEAD head = {0};
    volume_head(volume, &head);
    assert_null(head_lease(&head, lease_id(old)));
    collect_with(store, (struct gc_options){.keep_set = true});
    assert_sound(store, NULL);
}

struct rivalry {
    struct ram_store *store;
    int swaps;
};

/* The first swap takes the lease, and the second commits. */
static enum fault die_at_commit(void *context, const struct faulty_request *request)
{
    int *swaps = context;
    bool swap = request->kind == REQUEST_PUT && strcmp(request->key, HEAD_KEY) == 0;

    return swap && ++*swaps == 2 ? FAULT_CRASH : FAULT_NONE;
}

/* Just before the commit's swap, another writer gets as far as its own, and dies. */
static enum fault let_a_rival_die(void *context, const struct faulty_request *request)
{
    struct rivalry *rivalry = context;

    if (die_at_commit(&rivalry->swaps, request)) {
        OWNED(volume) *rival = open_in(rivalry->store);
        int swaps = 0;

        faulty_set_hook(volume_backend(rival), die_at_commit, &swaps);
        assert_true(try_commit(rival, NULL, "loser=3:5000") < 0);
    }
    return FAULT_NONE;
}

static void a_commit_that_landed_survives_when_its_rival_is_chosen(void **state)
{
    OWNED(ram_store) *store = ram_store_new();
    OWNED(volume) *volume = open_in(store);
    struct rivalry rivalry = {store};
    AUTO_REPAIR_REPORT report = {0};

    commit(volume, "a=1:5000");
    faulty_set_hook(volume_backend(volume), let_a_rival_die, &rivalry);
    commit(volume, "winner=2:5000");
    uint64_t landed = digest_of(store, NULL, NULL);
    ram_store_delete(store, HEAD_KEY);
    assert_ok(repair(store, NULL, &report));
    assert_int_equal(report.saved.count, 1);
    collect_with(store, (struct gc_options){.keep_set = true});
    assert_int_equal(digest_of(store, NULL, report.saved.items[0]), landed);
    assert_sound(store, NULL);
}

static void a_commit_that_lacks_its_data_is_passed_over(void **state)
{
    OWNED(ram_store) *store = ram_store_new();
    OWNED(volume) *volume = open_in(store);
    SCOPED(strings_release) struct strings packs = {0};
    AUTO_REPAIR_REPORT report = {0};
    AUTO_BUF body = {0};
    int swaps = 0;

    commit(volume, "a=1:10");
    uint64_t landed = digest_of(store, NULL, NULL);
    faulty_set_hook(volume_backend(volume), die_at_commit, &swaps);
    assert_true(try_commit(volume, NULL, "b=2:50000") < 0);
    ram_store_keys(store, "packs/", &packs);
    for (size_t i = 0; i < packs.count; i++)
        if (ram_store_read(store, packs.items[i], &body) && body.size > 50000)
            ram_store_delete(store, packs.items[i]);
    ram_store_delete(store, HEAD_KEY);
    assert_ok(repair(store, NULL, &report));
    assert_int_equal(digest_of(store, NULL, NULL), landed);
}

static void the_head_can_be_rebuilt_after_gc(void **state)
{
    OWNED(ram_store) *store = ram_store_new();
    OWNED(volume) *volume = open_in(store);
    AUTO_REPAIR_REPORT report = {0};

    commit(volume, "a=1:50000 b=2:500");
    commit(volume, "-a");
    collect_with(store, (struct gc_options){.compaction = COMPACTION_ALL, .keep_set = true});
    uint64_t digest = digest_of(store, NULL, NULL);
    ram_store_delete(store, HEAD_KEY);
    assert_ok(repair(store, NULL, &report));
    assert_int_equal(digest_of(store, NULL, NULL), digest);
    assert_sound(store, NULL);
}

static void a_damaged_catalog_is_rebuilt_from_older_ones(void **state)
{
    OWNED(ram_store) *store = ram_store_new();
    OWNED(volume) *volume = open_in(store);
    AUTO_REPAIR_REPORT report = {0};
    AUTO_HEAD head = {0};

    commit(volume, "a=1:5000");
    assert_ok(try_snapshot(volume, "first", "1"));
    commit(volume, "a=2:5000");
    commit(volume, "a=3:5000");
    volume_head(volume, &head);
    ram_store_damage(store, pack_key(head.catalog.root.pack).text, head.catalog.root.offset);
    assert_false(has_revision(store, "2"));

    assert_ok(repair(store, NULL, &report));
    assert_true(report.catalog_rebuilt && !report.head_rebuilt);
    assert_true(has_revision(store, "2") && has_revision(store, "first"));
    OWNED(volume) *after = open_in(store);
    assert_int_equal(commit(after, "a=4:5000"), 4);
    assert_int_equal(collect_with(store, (struct gc_options){.keep_set = true}).dropped_versions,
                     2);
    assert_sound(store, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_damaged_or_missing_head_comes_back_with_history),
        cmocka_unit_test(a_sound_volume_and_an_empty_place_are_left_alone),
        cmocka_unit_test(old_leases_are_fenced_and_no_number_is_given_twice),
        cmocka_unit_test(a_commit_that_landed_survives_when_its_rival_is_chosen),
        cmocka_unit_test(a_commit_that_lacks_its_data_is_passed_over),
        cmocka_unit_test(the_head_can_be_rebuilt_after_gc),
        cmocka_unit_test(a_damaged_catalog_is_rebuilt_from_older_ones),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
