/* Changes that others make through accepted paths, meeting those made on the mount. */
#include "fs/commit/absorb.h"
#include "store/base/log.h"
#include "store/volume/edit.h"
#include "tests/unit/fs/desk.h"
#include "tests/unit/tree/trees.h"

static int apply_steps(void *steps, struct draft *draft)
{
    trees_edit(draft->writer, draft->inodes, &draft->tree, steps);
    return 0;
}

static void edit_inbox(struct ram_store *store, const char *steps, struct version *version)
{
    OWNED(volume) *volume = desk_volume(store);
    SCOPED(strings_release) struct strings paths = {0};
    const struct edit edit = {
        {.paths = &paths}, "put", .apply = apply_steps, .context = (void *)steps};

    strings_add(&paths, "in/any");
    assert_int_equal(volume_edit(volume, &edit, version), 1);
}

static void open_on(struct desk *desk, const char *steps)
{
    AUTO_VERSION version = {0};

    edit_inbox(desk->store, steps, &version);
    desk->options.accept = rules_new();
    check(rules_include(desk->options.accept, "in"));
    desk_open(desk);
}

static void change_from_outside(struct desk *desk, const char *steps)
{
    AUTO_VERSION version = {0};

    edit_inbox(desk->store, steps, &version);
    check(absorb_version(desk->ws, &version));
}

static void check_stored_as_shown(struct desk *desk)
{
    char *shown = desk_list(desk, NULL, false);
    AUTO_REPORT report = {0};

    check(desk_unmount(desk, &report));
    assert_false(report.rescued);
    check_same(desk_list_stored(desk->store, NULL, NULL, false), shown);
    check_verifies(desk->store);
}

static void a_file_from_outside_that_is_removed_on_a_mount_with_rules_stays_gone(void **state)
{
    OWNED(ram_store) *store = ram_store_new();
    AUTO_DESK desk = {store, {.rules = rules_new()}};

    check(rules_exclude(desk.options.rules, "**/*.log"));
    open_on(&desk, "in/ in/old=text");
    change_from_outside(&desk, "in/job=text in/batch/ in/batch/one=text");
    check(desk_remove(&desk, "in/job"));
    check(desk_remove(&desk, "in/batch/one"));
    check(desk_remove(&desk, "in/batch"));
    check_stored_as_shown(&desk);
}

static void every_name_of_a_file_that_is_removed_from_outside_goes(void **state)
{
    OWNED(ram_store) *store = ram_store_new();
    AUTO_DESK desk = {store};
    struct stat status;

    open_on(&desk, "in/ in/a=text in/b:in/a");
    change_from_outside(&desk, "-in/a -in/b");
    assert_int_equal(desk_find(&desk, "in/a", &status), -ENOENT);
    assert_int_equal(desk_find(&desk, "in/b", &status), -ENOENT);
    check(desk_write(&desk, "work", 0, 10, 1));
    check_stored_as_shown(&desk);
}

static void links_that_moved_on_the_mount_outlive_their_removal_from_outside(void **state)
{
    OWNED(ram_store) *store = ram_store_new();
    AUTO_DESK desk = {store};
    AUTO_REPORT report = {0};
    struct stat status;

    open_on(&desk, "in/ in/dir/ in/dir/a=text in/dir/b:in/dir/a");
    check(desk_rename(&desk, "in/dir", "moved", 0));
    change_from_outside(&desk, "-in/dir");
    check(desk_commit(&desk, &report));
    check_verifies(store);
    check(desk_find(&desk, "moved/a", &status));
    assert_int_equal(status.st_nlink, 2);
    check_stored_as_shown(&desk);
}

static void the_other_name_of_a_file_outlives_a_removal_from_outside(void **state)
{
    for (int with_rules = 0; with_rules <= 1; with_rules++) {
        OWNED(ram_store) *store = ram_store_new();
        AUTO_DESK desk = {store, {.rules = rules_new()}};

        if (with_rules)
            check(rules_exclude(desk.options.rules, "**/*.log"));
        open_on(&desk, "in/ in/a.log=text in/b:in/a.log keep/ keep/c:in/b");
        change_from_outside(&desk, "-in/a.log -in/b");
        check(desk_write(&desk, "work", 0, 10, 1));
        check(desk_commit(&desk, NULL));
        check_verifies(store);
        check(desk_write(&desk, "keep/c", 0, 10, 2));
        check_stored_as_shown(&desk);
    }
}

static void links_from_outside_stay_links_also_where_one_is_hidden(void **state)
{
    OWNED(ram_store) *store = ram_store_new();
    AUTO_DESK desk = {store, {.rules = rules_new()}};
    struct stat first;
    struct stat second;

    check(rules_exclude(desk.options.rules, "**/*.log"));
    open_on(&desk, "in/");
    change_from_outside(&desk, "in/a=text in/b:in/a in/c.log:in/a");
    check(desk_write(&desk, "work", 0, 10, 1));
    check(desk_commit(&desk, NULL));
    check_verifies(store);
    check(desk_find(&desk, "in/a", &first));
    check(desk_find(&desk, "in/b", &second));
    assert_int_equal(first.st_ino, second.st_ino);
    assert_int_equal(second.st_nlink, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_from_outside_that_is_removed_on_a_mount_with_rules_stays_gone),
        cmocka_unit_test(every_name_of_a_file_that_is_removed_from_outside_goes),
        cmocka_unit_test(the_other_name_of_a_file_outlives_a_removal_from_outside),
        cmocka_unit_test(links_from_outside_stay_links_also_where_one_is_hidden),
        cmocka_unit_test(links_that_moved_on_the_mount_outlive_their_removal_from_outside),
    };

    log_configure(LOG_LEVEL_ERROR, false);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
