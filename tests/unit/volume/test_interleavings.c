/* Seeded interleavings of writers, down to single requests, with faults, lapses and takeovers.
 * Every commit adds a file of its own: at the end, it is on the branch that its writer was told,
 * or nowhere if it was settled as not stored. */
#include "tests/unit/volume/client.h"

#include "store/base/random.h"

enum {
    WRITERS = 4,
    ROUNDS = 40,
};

struct promise {
    char *file;
    char *branch; /* NULL if it was not stored */
};

struct world {
    struct ram_store *store;
    unsigned seed;
    struct client *clients[WRITERS];
    bool busy[WRITERS];
    uint64_t tokens[WRITERS];
    unsigned files;
    struct promise *promises;
    size_t promise_count;
};

static unsigned kinds_seen[OUTCOME_RESCUED + 1];

static unsigned draw(struct world *world, unsigned choices)
{
    return (unsigned)rand_r(&world->seed) % choices;
}

static void act(struct world *world);

/* Others act just before a writer's swap or its reading back, which are on the test's thread. */
static enum fault meddle(void *context, const struct faulty_request *request)
{
    static const enum fault faults[] = {FAULT_FAIL, FAULT_LOSE_REPLY, FAULT_REPEAT,
                                        FAULT_LAND_LATE};
    struct world *world = context;

    if (strcmp(request->key, "head") != 0)
        return FAULT_NONE;
    if (draw(world, 4) == 0)
        act(world);
    return draw(world, 4) == 0 ? faults[draw(world, COUNT_OF(faults))] : FAULT_NONE;
}

static void promise(struct world *world, const char *file, const char *branch)
{
    ARRAY_PUSH(world->promises, world->promise_count,
               (struct promise){string_copy(file), string_copy(branch)});
}

static void start(struct world *world, size_t index)
{
    struct client *client = world->clients[index] = client_new(world->store);
    OWNED(rules) *rules = rules_new();
    AUTO_BUF accept = {0};

    assert_ok(rules_include(rules, "in"));
    if (draw(world, 2))
        rules_encode(rules, &accept);
    world->tokens[index] = random_id();
    struct lease_request request = {
        .token = world->tokens[index], .lock = draw(world, 3), .accept = buf_slice(&accept)};
    client->next.on_conflict = draw(world, 3) ? ON_CONFLICT_MERGE : ON_CONFLICT_BRANCH;
    if (client_acquire(client, request) < 0)
        client_free(TAKE(world->clients[index]));
}

static void commit(struct world *world, size_t index)
{
    struct client *client = world->clients[index];
    AUTO_FREE char *file = string_format("f%u=x", ++world->files);
    int landed = 1;

    client->next.release = draw(world, 3) == 0;
    faulty_set_hook(client->backend, meddle, world);
    int r = client_commit(client, file);
    faulty_set_hook(client->backend, NULL, NULL);
    if (r < 0) {
        assert_int_equal(r, -ETIMEDOUT);
        if (draw(world, 2))
            faulty_land_late(client->backend);
        landed = volume_settle(client->volume, lease_id(client->lease), client->next.commit_id,
                               client->next.base, &client->outcome);
        assert_ok(landed);
    }
    assert_int_equal(faulty_land_late(client->backend), 0);
    promise(world, file, landed ? client->outcome.cut.branch : NULL);
    if (!landed)
        return;
    kinds_seen[client->outcome.kind]++;
    version_copy(&client->base, &client->outcome.cut);
    if (client->next.release)
        client_free(TAKE(world->clients[index]));
}

static void crash_and_resume(struct world *world, size_t index)
{
    OWNED(client) *crashed = world->clients[index];
    struct client *heir = world->clients[index] = client_new(world->store);
    uint64_t old_tokens[2] = {world->tokens[index]};

    world->tokens[index] = random_id();
    assert_ok(lease_take_over(heir->volume, lease_id(crashed->lease), old_tokens,
                              world->tokens[index], &heir->lease));
    heir->inodes = lease_inodes(heir->lease);
    heir->next = crashed->next;
    version_copy(&heir->base, &crashed->base);
}

static void upload(struct world *world)
{
    AUTO_FREE char *file = string_format("in/f%u=x", ++world->files);
    int r = put_files(world->store, NULL, file);

    assert_true(r == 1 || r == -E_LOCKED);
    promise(world, file, r == 1 ? DEFAULT_BRANCH : NULL);
}

static void act(struct world *world)
{
    size_t index = draw(world, WRITERS);
    unsigned choice = draw(world, 12);

    if (world->busy[index])
        return;
    world->busy[index] = true;
    if (choice == 0)
        ram_store_advance(world->store, LOCK_LAPSE_MS * 2 / 3);
    else if (choice <= 2)
        upload(world);
    else if (!world->clients[index])
        start(world, index);
    else if (choice == 3)
        crash_and_resume(world, index);
    else if (choice == 4)
        client_follow(world->clients[index]);
    else
        commit(world, index);
    world->busy[index] = false;
}

static void check_promises(struct world *world)
{
    AUTO_HEAD head = {0};
    size_t unchecked = world->promise_count;

    stored_head(world->store, &head);
    for (size_t i = 0; i < head.tip_count; i++) {
        const char *branch = head.tips[i].branch;
        AUTO_FREE char *files = stored_files(world->store, branch);
        for (size_t j = 0; j < world->promise_count; j++) {
            const struct promise *made = &world->promises[j];
            bool here = made->branch && strcmp(made->branch, branch) == 0;
            if (here || !made->branch || strcmp(branch, DEFAULT_BRANCH) == 0)
                assert_int_equal(strstr(files, made->file) != NULL, here);
            unchecked -= here || (!made->branch && i == 0);
        }
    }
    assert_int_equal(unchecked, 0);
}

static void every_commit_is_where_its_writer_was_told(void **state)
{
    const char *asked = getenv("BERTHFS_SEEDS");
    unsigned seeds = asked ? strtoul(asked, NULL, 10) : 60;

    for (unsigned seed = 1; seed <= seeds; seed++) {
        OWNED(ram_store) *store = store_with("in/start=1");
        struct world world = {store, seed};
        for (int round = 0; round < ROUNDS; round++)
            act(&world);
        check_promises(&world);
        for (size_t i = 0; i < WRITERS; i++)
            client_drop(&world.clients[i]);
        for (size_t i = 0; i < world.promise_count; i++) {
            free(world.promises[i].file);
            free(world.promises[i].branch);
        }
        free(world.promises);
    }
    for (size_t i = 0; i < COUNT_OF(kinds_seen); i++)
        assert_true(kinds_seen[i] > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_commit_is_where_its_writer_was_told),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
