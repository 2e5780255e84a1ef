/* Making room in a cache that has filled. */
#include "fs/workspace/stager.h"
#include "store/base/log.h"
#include "tests/unit/fs/desk.h"

static int stage_all(struct workspace *ws)
{
    int drained = stager_drain(ws);
    int paused = stager_pause(ws, false);

    stager_resume(ws);
    return MIN(drained, paused);
}

static void an_outage_is_forgotten_once_nothing_waits_for_it_to_end(void **state)
{
    OWNED(ram_store) *store = ram_store_new();
    AUTO_DESK desk = {store};

    desk_open(&desk);
    check(desk_write(&desk, "tiny", 0, 10, 1));
    check(desk_write(&desk, "large", 0, 5000, 2));
    faulty_plan(desk.backend, 1, FAULT_CRASH);
    assert_int_equal(OPERATE(desk.ws, stage_all(desk.ws)), -ETIMEDOUT);
    check(desk_remove(&desk, "large"));
    faulty_heal(desk.backend);

    for (int tries = 0; OPERATE(desk.ws, stager_relieve(desk.ws)) < 0; tries++) {
        assert_in_range(tries, 0, 200);
        check(waiter_sleep(100));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_outage_is_forgotten_once_nothing_waits_for_it_to_end),
    };

    log_configure(LOG_LEVEL_ERROR, false);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
