/* For every N, the power fails at the Nth sync of the cache. */
#include <stdatomic.h>

#include "store/base/log.h"
#include "tests/unit/fs/desk.h"
#include "tests/unit/fs/disk.h"

/* What one power cut left, and the steps whose outcome may rightly be found there. */
struct image {
    char *cache;
    struct ram_store *store;
    size_t synced;
    size_t begun;
};

struct story {
    struct desk desk;
    struct strings states; /* after each step */
    atomic_size_t synced;
    atomic_size_t begun;
    struct image *images;
    size_t image_count;
};

static void take_images(void *context)
{
    struct story *story = context;

    for (enum luck luck = LUCK_NONE; luck < LUCK_COUNT; luck++) {
        struct image image = {desk_new_directory(), .synced = story->synced};
        AUTO_FREE char *files = string_format("%s/berthfs-cache", image.cache);

        disk_image(luck, files);
        image.store = ram_store_clone(story->desk.store);
        image.begun = story->begun;
        ARRAY_PUSH(story->images, story->image_count, image);
    }
}

static void note_state(struct story *story)
{
    AUTO_FREE char *listing = desk_list(&story->desk, NULL, false);

    strings_add(&story->states, listing);
}

#define STEP(story, call)                                                                          \
    do {                                                                                           \
        (story)->begun++;                                                                          \
        check(call);                                                                               \
        note_state(story);                                                                         \
    } while (0)

static void sync_story(struct story *story)
{
    check(workspace_sync(story->desk.ws));
    story->synced = story->begun;
}

static void tell(struct story *story)
{
    struct desk *desk = &story->desk;

    STEP(story, desk_make(desk, "dir", S_IFDIR));
    STEP(story, desk_make(desk, "dir/a", S_IFREG));
    STEP(story, desk_write(desk, "dir/a", 0, 300000, 1));
    sync_story(story);
    STEP(story, desk_write(desk, "dir/a", 0, 300000, 2));
    STEP(story, desk_make(desk, "b", S_IFREG));
    STEP(story, desk_write(desk, "b", 0, 100, 3));
    sync_story(story);
    desk_stage(desk);
    STEP(story, desk_link(desk, "dir/a", "c"));
    sync_story(story);
    STEP(story, desk_write(desk, "c", 1000, 5000, 4));
    check(desk_commit(desk, NULL));
    story->synced = story->begun;
    STEP(story, desk_rename(desk, "dir", "moved", 0));
    STEP(story, desk_truncate(desk, "c", 2000));
    STEP(story, desk_write(desk, "b", 50, 300000, 5));
    sync_story(story);
    STEP(story, desk_remove(desk, "moved/a"));
    STEP(story, desk_write(desk, "c", 0, 700, 6));
    check(desk_unmount(desk, NULL));
}

static void check_image(const struct story *story, const struct image *image)
{
    OWNED(ram_store) *store = image->store;
    AUTO_DESK desk = {store, .cache = image->cache};
    AUTO_REPORT report = {0};

    check(desk_recover(&desk, &report));
    assert_false(report.rescued);
    assert_int_equal(report.lost.count, 0);
    check_verifies(store);

    AUTO_FREE char *found = desk_list_stored(store, NULL, NULL, false);
    size_t step = image->synced;
    while (step < image->begun && strcmp(found, story->states.items[step]) != 0)
        step++;
    assert_string_equal(found, story->states.items[step]);
}

static void recovery_brings_back_everything_that_was_synced(void **state)
{
    OWNED(ram_store) *store = ram_store_new();
    struct story story = {{store, {.cache_size = 8 << 20}, desk_new_directory()}};
    AUTO_FREE char *files = string_format("%s/berthfs-cache", story.desk.cache);

    disk_watch(files, take_images, &story);
    desk_open(&story.desk);
    note_state(&story);
    tell(&story);
    disk_watch(NULL, NULL, NULL);

    assert_true(story.image_count >= 15 * LUCK_COUNT);
    for (size_t i = 0; i < story.image_count; i++)
        check_image(&story, &story.images[i]);
    free(story.images);
    strings_release(&story.states);
    desk_release(&story.desk);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(recovery_brings_back_everything_that_was_synced),
    };

    log_configure(LOG_LEVEL_ERROR, false);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
