/* Seeded interleavings. Before any request that one actor makes, another may do a whole action, or
 * the actor may die. `test-upkeep-races N` tries N seeds. */
#include <inttypes.h>
#include <stdio.h>

#include "store/base/log.h"
#include "store/base/random.h"
#include "store/base/table.h"
#include "tests/unit/upkeep/world.h"

enum {
    ACTIONS = 30,
    MOUNTS = 2,
    DEPTH_MAX = 3,
    CONTENTS = 12, /* so few that deduplication often has something to offer */
};

/* A writer that stays: it reads, stages packs that no version names, and commits several times. */
struct mount {
    bool busy;
    struct volume *volume;
    struct lease *lease;
    struct writer *writer;
    struct inode_range inodes;
    struct version base;
    struct tree tree;
};

struct race {
    struct ram_store *store;
    unsigned random;
    pthread_t thread;
    unsigned depth;
    unsigned interruptions; /* left for the present action */
    struct mount mounts[MOUNTS];
    struct table digests; /* of each version, as first seen */
};

static unsigned seeds = 20;
static struct gc_report in_all;

static void act(struct race *race);

static unsigned pick(struct race *race, unsigned count)
{
    return (unsigned)rand_r(&race->random) / 7 % count;
}

static enum fault interrupt(void *context, const struct faulty_request *request)
{
    struct race *race = context;

    if (!pthread_equal(pthread_self(), race->thread) || !race->interruptions ||
        race->depth >= DEPTH_MAX || pick(race, request->kind == REQUEST_GET ? 8 : 3))
        return FAULT_NONE;
    race->interruptions--;
    if (pick(race, 12) == 0)
        return FAULT_CRASH;
    act(race);
    return FAULT_NONE;
}

static struct volume *open_actor(struct race *race)
{
    struct volume *volume = open_in(race->store);

    faulty_set_hook(volume_backend(volume), interrupt, race);
    return volume;
}

static bool has_crashed(struct volume *volume)
{
    return faulty_counted(volume_backend(volume)).faults > 0;
}

static const char *pick_branch(struct race *race)
{
    return pick(race, 4) ? "main" : "side";
}

static char *pick_script(struct race *race)
{
    AUTO_BUF script = {0};

    for (unsigned left = 1 + pick(race, 5); left; left--) {
        unsigned directory = pick(race, 3), name = pick(race, 3), content = pick(race, CONTENTS);
        unsigned kind = pick(race, 10);

        if (kind < 6)
            buf_printf(&script, "d%u/f%u=%u:%u ", directory, name, content, 100 + content * 300);
        else if (kind < 9)
            buf_printf(&script, "-d%u/f%u ", directory, name);
        else
            buf_printf(&script, "-link%u link%u@d%u/f%u ", name, name, directory, name);
    }
    return string_copy(buf_string(&script));
}

static void mount_end(struct mount *mount)
{
    writer_drop(&mount->writer);
    lease_drop(&mount->lease);
    volume_drop(&mount->volume);
    version_release(&mount->base);
    tree_release(&mount->tree);
    *mount = (struct mount){0};
}

static int mount_start(struct race *race, struct mount *mount)
{
    const struct lease_request request = {.branch = "main", .lock = LOCK_SHARED};

    mount->volume = open_actor(race);
    TRY(lease_acquire(mount->volume, &request, &mount->lease));
    mount->writer = writer_new(volume_blobs(mount->volume), lease_id(mount->lease));
    mount->inodes = lease_inodes(mount->lease);
    version_copy(&mount->base, lease_base(mount->lease));
    return tree_load(volume_blobs(mount->volume), &mount->base.root, &mount->tree);
}

static int mount_stage(struct race *race, struct mount *mount)
{
    OWNED(tree_editor) *editor = tree_editor_new(mount->writer, &mount->tree, &mount->inodes);
    AUTO_FREE char *script = pick_script(race);
    AUTO_TREE changed = {0};
    uint64_t digest;

    TRY(digest_tree(volume_blobs(mount->volume), &mount->base.root, &digest));
    TRY(run_script(editor, mount->writer, script));
    TRY(tree_editor_finish(editor, &changed));
    tree_copy(&mount->tree, &changed);
    return writer_flush(mount->writer);
}

/* Returns 1 if the mount has ended. */
static int mount_commit(struct race *race, struct mount *mount)
{
    AUTO_OUTCOME outcome = {0};
    struct proposal proposal = {
        .commit_id = random_id(),
        .base = mount->base.number,
        .base_root = mount->base.root,
        .tree = &mount->tree,
        .writer = mount->writer,
        .reason = "mount",
    };

    proposal.on_conflict = pick(race, 3) ? ON_CONFLICT_MERGE : ON_CONFLICT_BRANCH;
    proposal.release = pick(race, 2);
    TRY(lease_publish(mount->lease, &proposal, &outcome));
    version_copy(&mount->base, &outcome.cut);
    return proposal.release;
}

static bool was_abandoned(struct race *race, const struct mount *mount)
{
    OWNED(volume) *volume = open_in(race->store);
    AUTO_HEAD head = {0};

    volume_head(volume, &head);
    return mount->lease && !head_lease(&head, lease_id(mount->lease));
}

static void use_mount(struct race *race, struct mount *mount)
{
    int r;

    if (mount->busy)
        return;
    mount->busy = true;
    if (!mount->lease)
        r = mount_start(race, mount);
    else
        r = mount->tree.root.attrs.mode && pick(race, 2) ? mount_commit(race, mount)
                                                         : mount_stage(race, mount);
    if (r < 0 && !has_crashed(mount->volume) && !was_abandoned(race, mount))
        assert_ok(r);
    mount->busy = false;
    if (r != 0 || has_crashed(mount->volume))
        mount_end(mount);
}

static int run_gc(struct race *race, struct volume *volume)
{
    struct gc_options options = {.keep_set = true, .abandon_ms = DAY_MS};
    AUTO_GC_REPORT report = {0};

    options.compaction = pick(race, 2) ? COMPACTION_ALL : COMPACTION_SPARSE;
    options.keep_ms = pick(race, 3) ? 0 : DAY_MS;
    options.abandon = true;
    int r = volume_gc(volume, &options, &report);
    in_all.deleted_packs += report.deleted_packs;
    in_all.compacted_packs += report.compacted_packs;
    in_all.lapsed_leases += report.abandoned.count;
    return r;
}

/* A revision may be gone, and a name taken; what matters is that no success leaves damage. */
static void change_history(struct race *race, struct volume *volume)
{
    const char *name = pick(race, 2) ? "side" : "snap";
    AUTO_HEAD head = {0};

    volume_head(volume, &head);
    uint64_t back = pick(race, 4);
    AUTO_FREE char *revision =
        string_format("%" PRIu64, head.last_version > back ? head.last_version - back : 1);
    switch (pick(race, 5)) {
    case 0:
        try_snapshot(volume, "snap", revision);
        break;
    case 1:
        try_fork(volume, "side", revision);
        break;
    case 2:
        try_restore(volume, "main", revision);
        break;
    default:
        try_remove_name(volume, name);
        if (head.tip_count > 1 && strncmp(head.tips[1].branch, "rescue", 6) == 0)
            try_remove_name(volume, head.tips[1].branch);
    }
}

static void run_command(struct race *race)
{
    OWNED(volume) *volume = open_actor(race);
    AUTO_FREE char *script = pick_script(race);
    unsigned kind = pick(race, 10);
    int r = 0;

    if (kind < 4)
        r = run_gc(race, volume);
    else if (kind < 7)
        r = try_commit(volume, pick_branch(race), script);
    else
        change_history(race, volume);
    if (!has_crashed(volume))
        assert_ok(r);
}

static void act(struct race *race)
{
    race->depth++;
    if (pick(race, 3) == 0)
        use_mount(race, &race->mounts[pick(race, MOUNTS)]);
    else
        run_command(race);
    race->depth--;
}

struct checking {
    struct race *race;
    struct volume *volume;
};

static int check_version(void *context, const struct version *version)
{
    const struct checking *checking = context;
    struct table *digests = &checking->race->digests;
    uint64_t digest = 0;

    if (table_find(digests, version->number))
        return 0;
    assert_ok(digest_tree(volume_blobs(checking->volume), &version->root, &digest));
    table_add(digests, version->number)->number = digest;
    struct table_slot *parent =
        version->parents[0] ? table_find(digests, version->parents[0]) : NULL;
    if (parent && strcmp(version->reason, "compaction") == 0)
        assert_int_equal(digest, parent->number);
    return 0;
}

static void check_store(struct race *race)
{
    OWNED(volume) *volume = open_in(race->store);
    AUTO_HEAD head = {0};

    assert_sound(race->store, NULL);
    volume_head(volume, &head);
    assert_ok(catalog_versions(volume_blobs(volume), &head, 1, false, check_version,
                               &(struct checking){race, volume}));
}

/* With every name and lease gone and one file left, nothing else may remain in the store. */
static void empty_and_collect(struct ram_store *store)
{
    const struct gc_options options = {
        .compaction = COMPACTION_ALL, .keep_set = true, .abandon = true, .abandon_ms = DAY_MS};
    OWNED(volume) *volume = open_in(store);
    AUTO_HEAD head = {0};

    ram_store_advance(store, DAY_MS);
    collect_with(store, options);
    commit(volume, "-d0 -d1 -d2 -link0 -link1 -link2 last=99:3000");
    try_remove_name(volume, "snap");
    volume_head(volume, &head);
    for (size_t i = 1; i < head.tip_count; i++)
        assert_ok(try_remove_name(volume, head.tips[i].branch));
    collect_with(store, options);
    for (unsigned content = 0; content < CONTENTS; content++)
        assert_false(store_has_noise(store, content));
    assert_in_range(ram_store_count(store, "packs/"), 2, 3);
    assert_sound(store, NULL);
}

static void run_race(unsigned seed)
{
    OWNED(ram_store) *store = ram_store_new();
    struct race race = {.store = store, .random = seed, .thread = pthread_self()};
    OWNED(volume) *volume = open_in(store);

    commit(volume, "d0/f0=0:100");
    for (int i = 0; i < ACTIONS; i++) {
        race.interruptions = 4;
        act(&race);
        check_store(&race);
        ram_store_advance(store, pick(&race, 8) ? 1000 : DAY_MS);
    }
    for (size_t i = 0; i < MOUNTS; i++)
        mount_end(&race.mounts[i]);
    table_release(&race.digests);
    empty_and_collect(store);
}

static void whatever_races_with_gc_kept_versions_stay_whole_and_dropped_ones_go(void **state)
{
    for (unsigned seed = 1; seed <= seeds; seed++) {
        print_message("seed %u\n", seed);
        run_race(seed);
    }
    assert_true(in_all.deleted_packs && in_all.compacted_packs && in_all.lapsed_leases);
}

int main(int count, char **words)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whatever_races_with_gc_kept_versions_stay_whole_and_dropped_ones_go),
    };

    log_configure(LOG_LEVEL_ERROR, false);
    if (count > 1)
        seeds = strtoul(words[1], NULL, 10);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
