/* Flushing mapped pages, against a stand-in for the kernel that sends one page a round. */
#include "fs/control/mountpoint.h"
#include "fs/fuse/mapped.h"
#include "tests/unit/fs/desk.h"

enum {
    ENDLESS = 1000000
};

static struct {
    struct mapped mapped;
    uint64_t ino;
    unsigned dirty;
    unsigned queued;
    bool opens;     /* whether the file's path leads to it */
    bool newcomers; /* each page is of another file */
    int result;     /* of each write */
} kernel;

static void send_page(void)
{
    kernel.queued--;
    mapped_end(&kernel.mapped, mapped_begin(&kernel.mapped, kernel.ino), kernel.result);
    kernel.ino += kernel.newcomers;
}

int mountpoint_start_writeback(const char *directory, dev_t device)
{
    kernel.queued += kernel.dirty;
    kernel.dirty = 0;
    return 0;
}

int mountpoint_round_trip(const char *directory, dev_t device)
{
    if (kernel.queued)
        send_page();
    return 0;
}

bool mountpoint_sync_file(const char *directory, dev_t device, const char *path, uint64_t ino)
{
    assert_string_equal(path, "file");
    while (kernel.opens && kernel.queued)
        send_page();
    return kernel.opens;
}

static int make_file(void **state)
{
    struct desk *desk = memory_new(sizeof(*desk));
    struct stat status;

    desk->store = ram_store_new();
    desk_open(desk);
    check(desk_make(desk, "file", S_IFREG | 0600));
    check(desk_find(desk, "file", &status));
    memset(&kernel, 0, sizeof(kernel));
    mapped_init(&kernel.mapped);
    kernel.ino = status.st_ino;
    *state = desk;
    return 0;
}

static int remove_file(void **state)
{
    AUTO_FREE struct desk *desk = *state;
    OWNED(ram_store) *store = desk->store;

    mapped_release(&kernel.mapped);
    desk_release(desk);
    return 0;
}

static int flush(void **state, unsigned dirty)
{
    const struct desk *desk = *state;

    kernel.dirty = dirty;
    return mapped_flush(&kernel.mapped, desk->ws, "unused", 0);
}

static void a_file_that_opens_is_synced_however_much_it_has(void **state)
{
    kernel.opens = true;
    check(flush(state, 5000));
    assert_int_equal(kernel.queued, 0);
}

static void a_file_that_does_not_open_is_waited_for_until_it_is_silent(void **state)
{
    check(flush(state, 40));
    assert_int_equal(kernel.queued, 0);
}

static void a_file_with_no_known_name_is_waited_for_too(void **state)
{
    struct desk *desk = *state;
    struct stat status;

    check(desk_link(desk, "file", "other"));
    check(desk_unmount(desk, NULL));
    struct desk fresh = {desk->store};
    desk_release(desk);
    *desk = fresh;
    desk_open(desk);
    check(desk_find(desk, "file", &status));
    check(desk_remove(desk, "file"));
    check(flush(state, 40));
    assert_int_equal(kernel.queued, 0);
}

static void a_file_that_neither_opens_nor_falls_silent_is_reported(void **state)
{
    assert_int_equal(flush(state, ENDLESS), -EIO);
    assert_string_equal(error_message(), "1 mapped files could not be flushed");
}

static void a_deleted_file_is_not_waited_for(void **state)
{
    check(desk_remove(*state, "file"));
    check(flush(state, ENDLESS));
    assert_in_range(kernel.queued, ENDLESS - 2, ENDLESS - 1);
}

static void files_that_keep_turning_up_do_not_hold_a_commit_back(void **state)
{
    kernel.newcomers = true;
    check(flush(state, ENDLESS));
    assert_in_range(kernel.queued, ENDLESS - 100, ENDLESS - 10);
}

static void a_refusal_is_reported_once(void **state)
{
    kernel.result = -ENOSPC;
    assert_int_equal(flush(state, 1), -ENOSPC);
    check(flush(state, 0));
}

static void *refuse_late(void *side)
{
    usleep(100000);
    mapped_end(&kernel.mapped, *(unsigned *)side, -ENOSPC);
    return NULL;
}

static void a_slow_write_is_not_taken_for_silence(void **state)
{
    unsigned side = mapped_begin(&kernel.mapped, kernel.ino);
    pthread_t writer;

    assert_int_equal(pthread_create(&writer, NULL, refuse_late, &side), 0);
    int r = flush(state, 0);
    pthread_join(writer, NULL);
    assert_int_equal(r, -ENOSPC);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_file, remove_file)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_file_that_opens_is_synced_however_much_it_has),
        TEST(a_file_that_does_not_open_is_waited_for_until_it_is_silent),
        TEST(a_file_with_no_known_name_is_waited_for_too),
        TEST(a_file_that_neither_opens_nor_falls_silent_is_reported),
        TEST(a_deleted_file_is_not_waited_for),
        TEST(files_that_keep_turning_up_do_not_hold_a_commit_back),
        TEST(a_refusal_is_reported_once),
        TEST(a_slow_write_is_not_taken_for_silence),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
