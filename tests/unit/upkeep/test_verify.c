#include "store/upkeep/verify.h"
#include "tests/unit/upkeep/world.h"

static struct entry find(struct volume *volume, const char *path)
{
    AUTO_VERSION tip = {0};
    AUTO_TREE tree = {0};
    struct entry entry = {0};

    assert_ok(volume_resolve(volume, NULL, &tip));
    assert_ok(tree_load(volume_blobs(volume), &tip.root, &tree));
    assert_ok(tree_find(volume_blobs(volume), &tree, path, &entry));
    return entry;
}

static void damage_blob(struct ram_store *store, const struct ref *ref)
{
    assert_true(ram_store_damage(store, pack_key(ref->pack).text, ref->offset));
}

/* Expects text such as "a/b 1-3,c 2-2,". */
static void assert_damage(struct volume *volume, const char *expected, const char *problem)
{
    AUTO_VERIFY_REPORT report = {0};
    AUTO_BUF found = {0};

    assert_int_equal(volume_verify(volume, &report), -E_DAMAGED);
    for (size_t i = 0; i < report.damage_count; i++) {
        const struct damage *damage = &report.damage[i];

        assert_non_null(strstr(damage->problem, problem));
        buf_printf(&found, "%s", damage->path ? damage->path : "*");
        for (size_t j = 0; j < damage->span_count; j++)
            buf_printf(&found, " %d-%d", (int)damage->versions[j].first,
                       (int)damage->versions[j].last);
        buf_printf(&found, ",");
    }
    assert_string_equal(buf_string(&found), expected);
}

static void damage_is_found_past_the_cache_and_named_in_every_version(void **state)
{
    OWNED(ram_store) *store = ram_store_new();
    OWNED(volume) *volume = open_in(store);

    commit(volume, "d/a=1:5000 d/b=2:5000");
    commit(volume, "other=3:10");
    AUTO_ENTRY file = find(volume, "d/a");
    commit(volume, "-d/a");
    assert_ok(try_restore(volume, NULL, "1"));
    damage_blob(store, &file.extents[0].ref);
    assert_damage(volume, "d/a 1-2 4-4,", "is damaged");
}

static void every_name_of_a_damaged_file_is_given(void **state)
{
    OWNED(ram_store) *store = ram_store_new();
    OWNED(volume) *volume = open_in(store);

    commit(volume, "d/a=1:5000 e/b@d/a");
    commit(volume, "other=3:10");
    AUTO_ENTRY file = find(volume, "d/a");
    ram_store_delete(store, pack_key(file.extents[0].ref.pack).text);
    assert_damage(volume, "d/a 1-2,e/b 1-2,", "is missing");
}

static void a_damaged_directory_does_not_hide_its_neighbours(void **state)
{
    OWNED(ram_store) *store = ram_store_new();
    OWNED(volume) *volume = open_in(store);

    commit(volume, "d/a=1:500 e/b=2:500");
    AUTO_ENTRY directory = find(volume, "d");
    AUTO_ENTRY file = find(volume, "e/b");
    damage_blob(store, &directory.map.root);
    damage_blob(store, &file.extents[0].ref);
    assert_damage(volume, "d 1-1,e/b 1-1,", "is damaged");
}

static void a_change_to_any_stored_byte_is_found(void **state)
{
    const struct user_key key = {{1}};

    for (int encrypted = 0; encrypted < 2; encrypted++) {
        OWNED(ram_store) *store = ram_store_new();
        OWNED(volume) *volume = open_keyed(store, encrypted ? &key : NULL);
        SCOPED(strings_release) struct strings packs = {0};

        commit(volume, "d/a=1:300");
        ram_store_keys(store, "packs/", &packs);
        assert_int_equal(packs.count, 2);
        for (size_t i = 0; i < packs.count; i++) {
            for (uint64_t at = 0; ram_store_damage(store, packs.items[i], at); at += 5) {
                AUTO_VERIFY_REPORT report = {0};

                assert_int_equal(volume_verify(volume, &report), -E_DAMAGED);
                ram_store_damage(store, packs.items[i], at);
            }
        }
        assert_sound(store, encrypted ? &key : NULL);
    }
}

/* Gives an entry of the root directory a second name, behind the link table's back. */
static int duplicate_entry(void *name, struct draft *draft)
{
    struct map *root = &draft->tree.root.map;
    OWNED(map_editor) *editor = map_editor_new(draft->writer, &directory_map, root);
    AUTO_BUF value = {0};

    TRY(map_get(volume_blobs(draft->volume), &directory_map, root, slice_of_string(name), &value));
    TRY(map_editor_put(editor, slice_of_string("twin"), buf_slice(&value)));
    return map_editor_finish(editor, root);
}

static int misstate_totals(void *context, struct draft *draft)
{
    draft->tree.root.map.totals.bytes++;
    return 0;
}

static void assert_caught(int (*apply)(void *, struct draft *), const char *context,
                          const char *expected, const char *problem)
{
    OWNED(ram_store) *store = ram_store_new();
    OWNED(volume) *volume = open_in(store);
    const struct edit edit = {.reason = "test", .apply = apply, .context = (void *)context};
    AUTO_VERSION version = {0};

    commit(volume, "plain=1:10 linked=2:10 too@linked");
    assert_ok(volume_edit(volume, &edit, &version));
    assert_ok(try_restore(volume, NULL, "1"));
    assert_damage(volume, expected, problem);
}

static void wrong_inodes_link_counts_and_totals_are_found(void **state)
{
    assert_caught(duplicate_entry, "plain", "* 2-2,", "more than one object");
    assert_caught(duplicate_entry, "linked", "* 2-2,", "link count");
    assert_caught(misstate_totals, NULL, " 2-2,", "");
}

static enum fault collect_once(void *context, const struct faulty_request *request)
{
    struct ram_store **store = context;

    if (request->kind == REQUEST_LIST && *store)
        collect_with(TAKE(*store), (struct gc_options){.keep_set = true});
    return FAULT_NONE;
}

static void what_gc_takes_meanwhile_is_not_damage(void **state)
{
    OWNED(ram_store) *store = ram_store_new();
    OWNED(volume) *volume = open_in(store);
    struct ram_store *to_collect = store;
    AUTO_VERIFY_REPORT report = {0};

    commit(volume, "a=1:5000");
    commit(volume, "a=2:5000");
    faulty_set_hook(volume_backend(volume), collect_once, &to_collect);
    assert_ok(volume_verify(volume, &report));
    assert_int_equal(report.versions, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(damage_is_found_past_the_cache_and_named_in_every_version),
        cmocka_unit_test(every_name_of_a_damaged_file_is_given),
        cmocka_unit_test(a_damaged_directory_does_not_hide_its_neighbours),
        cmocka_unit_test(a_change_to_any_stored_byte_is_found),
        cmocka_unit_test(wrong_inodes_link_counts_and_totals_are_found),
        cmocka_unit_test(what_gc_takes_meanwhile_is_not_damage),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
