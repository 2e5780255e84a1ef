/* For every N, the Nth store request of a commit goes wrong. */
#include "store/base/log.h"
#include "tests/unit/fs/desk.h"

enum sequel {
    TRY_AGAIN,
    RECOVER,
    RESUME,
};

enum {
    SECRET = 99
};

static struct ram_store *old_store(void)
{
    AUTO_DESK desk = {ram_store_new()};

    desk_open(&desk);
    check(desk_make(&desk, "dir", S_IFDIR));
    check(desk_write(&desk, "dir/kept", 0, 3000, 1));
    check(desk_write(&desk, "dir/edited", 0, 3000, 2));
    check(desk_write(&desk, "gone", 0, 10, 3));
    check(desk_unmount(&desk, NULL));
    return desk.store;
}

/* A staged pack has to be called back, so the commit reads, deletes, uploads and swaps. */
static void do_work(struct desk *desk)
{
    desk->options.rules = rules_new();
    check(rules_exclude(desk->options.rules, ".env"));
    desk_open(desk);
    check(desk_write(desk, "staged", 0, 5000, 4));
    check(desk_write(desk, "x.tmp", 0, 5000, SECRET));
    desk_stage(desk);
    check(desk_rename(desk, "x.tmp", ".env", 0));
    check(desk_write(desk, "dir/edited", 2000, 2000, 5));
    check(desk_link(desk, "dir/edited", "link"));
    check(desk_remove(desk, "gone"));
}

static void check_old_or_new(struct ram_store *store, const char *old, const char *new)
{
    AUTO_FREE char *seen = desk_list_stored(store, NULL, NULL, false);

    if (strcmp(seen, old) != 0)
        assert_string_equal(seen, new);
}

static void finish(struct desk *desk, enum sequel sequel)
{
    AUTO_REPORT report = {0};

    if (sequel != TRY_AGAIN)
        desk_kill(desk);
    if (sequel == RESUME)
        desk_open(desk);
    check(sequel == RECOVER ? desk_recover(desk, &report) : desk_unmount(desk, &report));
    assert_false(report.rescued);
}

/* Returns false once there is no Nth request. */
static bool fail_at(struct ram_store *base, uint64_t nth, enum fault fault, bool last,
                    enum sequel sequel)
{
    OWNED(ram_store) *store = ram_store_clone(base);
    AUTO_DESK desk = {store};
    AUTO_REPORT report = {0};
    AUTO_BUF secret = {0};
    AUTO_FREE char *old = desk_list_stored(store, NULL, NULL, false);

    do_work(&desk);
    AUTO_FREE char *new = desk_list(&desk, desk.options.rules, false);
    faulty_plan(desk.backend, nth, fault);
    int r = session_commit(desk.session, &(struct commit_request){"test", .last = last}, &report);
    bool fired = faulty_fired(desk.backend);
    check_old_or_new(store, r == 0 ? new : old, new);
    faulty_heal(desk.backend);
    faulty_land_late(desk.backend);
    check_old_or_new(store, r == 0 ? new : old, new);

    if (r < 0 || !last)
        finish(&desk, sequel);
    check_same(desk_list_stored(store, NULL, NULL, false), string_copy(new));
    assert_int_equal(desk_tip(store, NULL), 2);
    check_verifies(store);
    desk_fill(&secret, 64, SECRET);
    assert_false(ram_store_contains(store, buf_slice(&secret)));
    return fired;
}

static void fail_each_request(enum fault fault)
{
    OWNED(ram_store) *base = old_store();

    for (int last = 0; last <= 1; last++) {
        for (enum sequel sequel = TRY_AGAIN; sequel <= RESUME; sequel++) {
            uint64_t nth = 1;

            while (fail_at(base, nth, fault, last, sequel))
                nth++;
            assert_true(nth > 4);
        }
    }
}

static void a_failed_request_leaves_old_or_new(void **state)
{
    fail_each_request(FAULT_FAIL);
}

static void a_lost_reply_leaves_old_or_new(void **state)
{
    fail_each_request(FAULT_LOSE_REPLY);
}

static void a_request_that_lands_late_leaves_old_or_new(void **state)
{
    fail_each_request(FAULT_LAND_LATE);
}

static void a_store_that_goes_down_leaves_old_or_new(void **state)
{
    fail_each_request(FAULT_CRASH);
}

static void work_goes_on_over_a_commit_that_landed_unconfirmed(void **state)
{
    OWNED(ram_store) *store = old_store();
    AUTO_DESK desk = {store};

    desk_open(&desk);
    check(desk_write(&desk, "first", 0, 500, 1));
    check(desk_write(&desk, "brief", 0, 500, 2));
    desk_commit_unconfirmed(&desk);
    assert_int_equal(desk_tip(store, NULL), 2);

    check(desk_remove(&desk, "brief"));
    check(desk_write(&desk, "second", 0, 500, 3));
    char *wanted = desk_list(&desk, NULL, false);
    check(desk_unmount(&desk, NULL));
    assert_int_equal(desk_tip(store, NULL), 3);
    check_same(desk_list_stored(store, NULL, NULL, false), wanted);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_request_leaves_old_or_new),
        cmocka_unit_test(a_lost_reply_leaves_old_or_new),
        cmocka_unit_test(a_request_that_lands_late_leaves_old_or_new),
        cmocka_unit_test(a_store_that_goes_down_leaves_old_or_new),
        cmocka_unit_test(work_goes_on_over_a_commit_that_landed_unconfirmed),
    };

    log_configure(LOG_LEVEL_ERROR, false);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
