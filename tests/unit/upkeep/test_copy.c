#include "store/upkeep/copy.h"
#include "tests/unit/upkeep/world.h"

static const struct copy_options template = {0};
static const struct copy_options history = {.history = true};

/* Version 2 is dropped, 1 is a snapshot, 3 a merge base, 4 the tip of main and 5 of side. */
static struct ram_store *with_history(void)
{
    struct ram_store *store = ram_store_new();
    OWNED(volume) *volume = open_in(store);

    commit(volume, "shared/big=1:60000 secret=2:500 link@shared/big");
    commit(volume, "-secret");
    commit(volume, "b=3:500");
    commit(volume, "c=4:500");
    assert_ok(try_snapshot(volume, "first", "1"));
    assert_ok(try_fork(volume, "side", "3"));
    assert_ok(try_commit(volume, "side", "d=5:500"));
    set_expiry(volume, "tmp/**=30d");
    collect_with(store, (struct gc_options){.keep_set = true});
    return store;
}

static int copy(struct ram_store *source, struct ram_store *target, const struct user_key *key,
                const struct copy_options *options)
{
    OWNED(volume) *from = open_in(source);
    OWNED(volume) *to = open_keyed(target, key);
    int r = volume_copy(from, to, options, &(struct copy_report){0});

    assert_int_equal(faulty_counted(volume_backend(from)).of_kind[REQUEST_PUT], 0);
    return r;
}

static void a_template_has_one_tree_and_the_policy(void **state)
{
    OWNED(ram_store) *source = with_history();
    OWNED(ram_store) *target = ram_store_new();
    AUTO_POLICY policy = {0};

    assert_ok(copy(source, target, NULL, &template));
    assert_int_equal(digest_of(target, NULL, "1"), digest_of(source, NULL, "4"));
    assert_false(store_has_noise(target, 2) || has_revision(target, "side"));
    OWNED(volume) *volume = open_in(target);
    volume_policy(volume, &policy);
    assert_int_equal(policy.expiry_count, 1);
    assert_int_equal(commit(volume, "new=6:10 newer=7:10"), 2);
    assert_sound(target, NULL);
}

static void a_migration_keeps_history_and_what_versions_share(void **state)
{
    const char *revisions[] = {"first", "3", "main", "side"};
    const struct user_key key = {{1}};
    OWNED(ram_store) *source = with_history();
    OWNED(ram_store) *target = ram_store_new();
    uint64_t base = 0;
    AUTO_HEAD head = {0};

    assert_ok(copy(source, target, &key, &history));
    for (size_t i = 0; i < COUNT_OF(revisions); i++)
        assert_int_equal(digest_of(target, &key, revisions[i]),
                         digest_of(source, NULL, revisions[i]));
    assert_false(store_has_noise(target, 1));
    assert_true(ram_store_bytes(target, "") < 75000);

    OWNED(volume) *volume = open_keyed(target, &key);
    volume_head(volume, &head);
    assert_int_equal(head.lease_count, 0);
    assert_int_equal(volume_collected(volume, 2), 1);
    assert_ok(catalog_merge_base(volume_blobs(volume), &head, 4, 5, &base));
    assert_int_equal(base, 3);
    assert_int_equal(commit(volume, "new=6:10"), 6);
    assert_sound(target, &key);
}

static void a_target_with_a_version_or_a_writer_is_refused(void **state)
{
    OWNED(ram_store) *source = with_history();
    OWNED(ram_store) *target = ram_store_new();
    OWNED(volume) *volume = open_in(target);
    OWNED(lease) *lease = NULL;

    assert_int_equal(copy(source, source, NULL, &history), -E_USAGE);
    assert_ok(lease_acquire(volume, &(struct lease_request){0}, &lease));
    assert_int_equal(copy(source, target, NULL, &history), -EEXIST);
    assert_ok(lease_release(lease, 0));
    commit(volume, "mine=9:10");
    assert_int_equal(copy(source, target, NULL, &template), -EEXIST);
    assert_int_equal(ram_store_count(target, "packs/"), 1);
}

static void an_interrupted_copy_is_whole_or_can_be_run_again(void **state)
{
    const enum fault faults[] = {FAULT_CRASH, FAULT_LOSE_REPLY, FAULT_REPEAT};
    OWNED(ram_store) *source = with_history();
    OWNED(volume) *from = open_in(source);
    uint64_t digest = digest_of(source, NULL, "side");

    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        for (uint64_t nth = 1, fired = true; fired; nth++) {
            OWNED(ram_store) *target = ram_store_new();
            OWNED(volume) *to = open_in(target);

            faulty_plan(volume_backend(to), nth, faults[i]);
            if (volume_copy(from, to, &history, &(struct copy_report){0}) < 0)
                assert_ok(copy(source, target, NULL, &history));
            assert_int_equal(digest_of(target, NULL, "side"), digest);
            assert_sound(target, NULL);
            fired = faulty_fired(volume_backend(to));
        }
    }
}

static void the_deepest_tree_can_be_compacted_copied_and_verified(void **state)
{
    OWNED(ram_store) *source = ram_store_new();
    OWNED(ram_store) *target = ram_store_new();
    OWNED(volume) *volume = open_in(source);
    AUTO_BUF script = {0};

    for (int i = 0; i < TREE_DEPTH_MAX; i++)
        buf_printf(&script, "d/");
    buf_printf(&script, "kept=1:500 gone=2:5000");
    commit(volume, buf_string(&script));
    commit(volume, "-gone");
    collect_with(source, (struct gc_options){.compaction = COMPACTION_ALL, .keep_set = true});
    assert_false(store_has_noise(source, 2));
    assert_ok(copy(source, target, NULL, &history));
    assert_sound(target, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_template_has_one_tree_and_the_policy),
        cmocka_unit_test(a_migration_keeps_history_and_what_versions_share),
        cmocka_unit_test(a_target_with_a_version_or_a_writer_is_refused),
        cmocka_unit_test(an_interrupted_copy_is_whole_or_can_be_run_again),
        cmocka_unit_test(the_deepest_tree_can_be_compacted_copied_and_verified),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
