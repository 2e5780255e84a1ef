#include "tests/unit/format/fixture.h"

#include "store/format/page.h"

enum {
    KEYS = 3000
};

static int measure_bytes(struct slice key, struct slice value, struct totals *totals)
{
    totals->bytes = value.size;
    return 0;
}

static const struct map_type plain_map = {'t', measure_bytes};

/* Long keys make a map of few items several levels high. */
struct key {
    uint8_t bytes[600];
};

static struct slice key_of(uint32_t number, size_t size, struct key *key)
{
    uint32_t big = htobe32(number);

    memset(key->bytes, 'k', size);
    memcpy(key->bytes, &big, sizeof(big));
    return slice_of(key->bytes, size);
}
#define LONG_KEY(number) key_of(number, sizeof(struct key), &(struct key){{0}})
#define SHORT_KEY(number) key_of(number, 8, &(struct key){{0}})

static uint32_t number_of(struct slice key)
{
    uint32_t big;

    memcpy(&big, key.data, sizeof(big));
    return be32toh(big);
}

/* A value is a run of zeroes, so a size stands for it; 0 is for a missing key. */
struct model {
    uint32_t sizes[KEYS];
};

static struct slice value_of(size_t size)
{
    static const uint8_t zeroes[MAP_VALUE_MAX + 1];

    return slice_of(zeroes, size);
}

static struct map fill(struct fixture *f, uint32_t count, size_t key_size)
{
    OWNED(map_editor) *editor = map_editor_new(f->writer, &plain_map, NULL);
    struct map map;
    struct key key;

    for (uint32_t i = 0; i < count; i++)
        assert_ok(map_editor_put(editor, key_of(i, key_size, &key), value_of(100)));
    assert_ok(map_editor_finish(editor, &map));
    return map;
}

static struct map put_one(struct fixture *f, const struct map *base, struct slice key, size_t size)
{
    OWNED(map_editor) *editor = map_editor_new(f->writer, &plain_map, base);
    struct map map;

    assert_ok(map_editor_put(editor, key, value_of(size)));
    assert_ok(map_editor_finish(editor, &map));
    return map;
}

struct shape {
    size_t pages;
    size_t small_pages;
    size_t largest;
};

static int count_page(void *context, const struct ref *page, const struct totals *totals)
{
    struct shape *shape = context;

    shape->pages++;
    shape->small_pages += page->size < 4 * KIB;
    shape->largest = MAX(shape->largest, page->size);
    return 1;
}

static struct shape shape_of(struct fixture *f, const struct map *map)
{
    struct shape shape = {0};

    assert_ok(map_walk(f->blobs, &plain_map, map, &(struct map_visitor){count_page, NULL, &shape}));
    return shape;
}

static void check_against(struct fixture *f, const struct map *map, const struct model *model)
{
    uint32_t from = random_below(f, 2) ? 0 : random_below(f, KEYS);
    OWNED(map_reader) *reader = map_reader_new(f->blobs, &plain_map, map, LONG_KEY(from));
    struct totals totals = {0};
    AUTO_BUF found = {0};
    struct slice key;
    struct slice value;

    for (uint32_t i = 0; i < KEYS; i++) {
        totals.items += model->sizes[i] > 0;
        totals.bytes += model->sizes[i];
        if (i % 97 == from % 97)
            assert_int_equal(map_get(f->blobs, &plain_map, map, LONG_KEY(i), &found),
                             model->sizes[i] ? 0 : -ENOENT);
        if (i < from || !model->sizes[i])
            continue;
        assert_int_equal(map_reader_next(reader, &key, &value), 1);
        assert_int_equal(number_of(key), i);
        assert_int_equal(value.size, model->sizes[i]);
    }
    assert_ok(map_reader_next(reader, &key, &value));
    assert_true(totals_equal(&totals, &map->totals));
}

static int apply_change(void *context, struct slice key, const struct slice *before,
                        const struct slice *after)
{
    uint32_t *size = &((struct model *)context)->sizes[number_of(key)];

    assert_int_equal(*size, before ? before->size : 0);
    assert_int_not_equal(*size, after ? after->size : 0);
    *size = after ? after->size : 0;
    return 0;
}

static void edit_at_random(struct fixture *f, struct map *map, struct model *model, bool huge)
{
    OWNED(map_editor) *editor = map_editor_new(f->writer, &plain_map, map);
    uint32_t stride = 1 + random_below(f, 1 << random_below(f, 11));
    uint32_t start = random_below(f, 2) ? 0 : random_below(f, KEYS);
    uint32_t end = random_below(f, 2) ? KEYS : random_below(f, KEYS);
    uint64_t removals = random_below(f, 3);

    for (uint32_t i = start; i < end; i += 1 + random_below(f, stride)) {
        size_t most = huge && !random_below(f, 100) ? 100 * KIB : 200;
        model->sizes[i] = random_below(f, 2) < removals ? 0 : 1 + random_below(f, most);
        assert_ok(model->sizes[i] ? map_editor_put(editor, LONG_KEY(i), value_of(model->sizes[i]))
                                  : map_editor_remove(editor, LONG_KEY(i)));
    }
    assert_ok(map_editor_finish(editor, map));
}

static void run_model(struct fixture *f, bool huge)
{
    struct model model = {0};
    struct map map = {0};

    for (int round = 0; round < 150; round++) {
        struct model followed = model;
        struct map before = map;
        edit_at_random(f, &map, &model, huge);
        if (round % 10 == 0)
            fixture_reopen(f);
        check_against(f, &map, &model);
        assert_ok(map_diff(f->blobs, &plain_map, &before, &map, apply_change, &followed));
        assert_memory_equal(&followed, &model, sizeof(model));
        if (!huge)
            assert_in_range(shape_of(f, &map).small_pages, 0, 4);
    }
}

static void random_edits_match_a_model_and_keep_pages_full(void **state)
{
    run_model(*state, false);
}

static void random_edits_with_huge_values_match_a_model(void **state)
{
    run_model(*state, true);
}

static void single_appends_fill_their_pages(void **state)
{
    struct fixture *f = *state;
    struct map map = {0};

    for (uint32_t i = 0; i < 3000; i++)
        map = put_one(f, &map, SHORT_KEY(i), 100);
    struct shape shape = shape_of(f, &map);
    assert_in_range(shape.pages, 17, 22);
    assert_in_range(shape.largest, 16000, 20 * KIB + 8);
}

static void a_mass_delete_shrinks_a_map_to_one_page(void **state)
{
    struct fixture *f = *state;
    struct map full = fill(f, KEYS, sizeof(struct key));
    const uint32_t strides[] = {1000, KEYS};

    for (size_t i = 0; i < COUNT_OF(strides); i++) {
        OWNED(map_editor) *editor = map_editor_new(f->writer, &plain_map, &full);
        struct map map;
        for (uint32_t key = 0; key < KEYS; key++)
            if ((key + 1) % strides[i])
                assert_ok(map_editor_remove(editor, LONG_KEY(key)));
        assert_ok(map_editor_finish(editor, &map));
        assert_int_equal(map.totals.items, KEYS / strides[i]);
        assert_int_equal(shape_of(f, &map).pages, 1);
    }
}

static void edits_that_change_nothing_write_nothing(void **state)
{
    struct fixture *f = *state;
    struct map base = fill(f, 1000, 8);

    fixture_reopen(f);
    OWNED(map_editor) *editor = map_editor_new(f->writer, &plain_map, &base);
    struct map map;
    assert_ok(map_editor_put(editor, SHORT_KEY(5), value_of(100)));
    assert_ok(map_editor_remove(editor, SHORT_KEY(2000)));
    assert_ok(map_editor_finish(editor, &map));
    assert_ok(writer_flush(f->writer));
    assert_true(ref_equal(&map.root, &base.root));
    assert_int_equal(faulty_counted(f->backend).bytes_put, 0);
}

static int count_change(void *context, struct slice key, const struct slice *before,
                        const struct slice *after)
{
    ++*(int *)context;
    return 0;
}

static uint64_t reads_made(const struct fixture *f)
{
    return blobs_stats(f->blobs).hits + blobs_stats(f->blobs).misses;
}

static void one_edit_and_its_diff_touch_one_path(void **state)
{
    struct fixture *f = *state;
    struct map base = fill(f, 100000, 8);
    int changes = 0;

    fixture_reopen(f);
    struct map map = put_one(f, &base, SHORT_KEY(54321), 99);
    fixture_reopen(f);
    assert_ok(map_diff(f->blobs, &plain_map, &base, &map, count_change, &changes));
    assert_int_equal(changes, 1);
    assert_int_equal(reads_made(f), 2 * 3);
}

static void bad_edits_are_refused(void **state)
{
    struct fixture *f = *state;
    OWNED(map_editor) *editor = map_editor_new(f->writer, &plain_map, NULL);

    assert_ok(map_editor_put(editor, slice_of_string(""), value_of(0)));
    assert_fails(map_editor_put(editor, value_of(MAP_KEY_MAX + 1), value_of(1)), E_DAMAGED,
                 "limit");
    assert_ok(map_editor_put(editor, slice_of_string("b"), value_of(MAP_VALUE_MAX)));
    assert_fails(map_editor_put(editor, slice_of_string("b"), value_of(1)), EINVAL, "order");
    assert_fails(map_editor_remove(editor, slice_of_string("a")), EINVAL, "order");
    assert_fails(map_editor_put(editor, slice_of_string("c"), value_of(MAP_VALUE_MAX + 1)),
                 E_DAMAGED, "limit");
}

static int enter_all(void *context, const struct ref *page, struct ref *moved)
{
    return 0;
}

static int keep_item(void *context, struct slice key, struct slice value, struct buf *moved)
{
    return 0;
}

static bool is_first_page(void *context, const struct ref *page)
{
    return page->offset == 0;
}

static void count_moved(void *context, const struct ref *page, const struct ref *moved)
{
    *(int *)context += !ref_equal(page, moved);
}

static void moving_a_page_rewrites_only_the_path_to_it(void **state)
{
    struct fixture *f = *state;
    struct map base = fill(f, KEYS, sizeof(struct key));
    int moved = 0;
    int changes = 0;
    struct map_mover mover = {enter_all, keep_item, is_first_page, count_moved, &moved};
    struct map map;

    fixture_reopen(f);
    assert_ok(map_move(f->blobs, f->writer, &plain_map, &base, &mover, &map));
    assert_int_equal(moved, 3);
    assert_false(ref_same(&map.root, &base.root));
    assert_ok(map_diff(f->blobs, &plain_map, &base, &map, count_change, &changes));
    assert_int_equal(changes, 0);
}

/* A page with a one-letter key for each child, or for each value of one byte if it has none. */
static struct map craft(struct fixture *f, unsigned level, const char *keys,
                        const struct map *children)
{
    AUTO_BUF items = {0};
    AUTO_BUF page = {0};
    struct map map = {0};

    for (size_t i = 0; keys[i]; i++) {
        AUTO_BUF value = {0};
        if (children)
            map_encode(&children[i], &value);
        else
            buf_add(&value, "v", 1);
        page_add_item(&items, slice_of(keys + i, 1), buf_slice(&value));
        map.totals.items += children ? children[i].totals.items : 1;
        map.totals.bytes += children ? children[i].totals.bytes : 1;
    }
    page_encode(&plain_map, level, strlen(keys), buf_slice(&items), &page);
    assert_ok(writer_add(f->writer, BLOB_METADATA, buf_slice(&page), &map.root));
    return map;
}

static int walk(struct fixture *f, struct map map)
{
    return map_walk(f->blobs, &plain_map, &map, &(struct map_visitor){0});
}

static int walk_bytes(struct fixture *f, const char *bytes, size_t size)
{
    struct map map = {.totals = {.items = 1, .bytes = 1}};

    assert_ok(writer_add(f->writer, BLOB_METADATA, slice_of(bytes, size), &map.root));
    return walk(f, map);
}
#define WALK_BYTES(f, text) walk_bytes(f, text, sizeof(text) - 1)

static void crafted_pages_are_refused(void **state)
{
    struct fixture *f = *state;
    struct map ab = craft(f, 0, "ab", NULL);
    struct map cd = craft(f, 0, "cd", NULL);
    struct map ac = craft(f, 0, "ac", NULL);
    struct map liar = ab;

    assert_ok(walk(f, craft(f, 1, "ac", (struct map[]){ab, cd})));
    assert_fails(walk(f, craft(f, 0, "ba", NULL)), E_DAMAGED, "order");
    assert_fails(walk(f, craft(f, 0, "aa", NULL)), E_DAMAGED, "order");
    assert_fails(walk(f, craft(f, 0, "", NULL)), E_DAMAGED, "malformed");
    assert_fails(walk(f, craft(f, 1, "ac", (struct map[]){ac, cd})), E_DAMAGED, "range");
    assert_fails(walk(f, craft(f, 1, "ac", (struct map[]){ab, ab})), E_DAMAGED, "range");
    assert_fails(walk(f, craft(f, 2, "ac", (struct map[]){ab, cd})), E_DAMAGED, "level");
    assert_fails(walk(f, craft(f, 16, "a", &ab)), E_DAMAGED, "malformed");
    assert_fails(walk(f, craft(f, 1, "a", &(struct map){0})), E_DAMAGED, "malformed");
    assert_fails(map_walk(f->blobs, &link_map, &ab, &(struct map_visitor){0}), E_DAMAGED, "type");
    liar.totals.bytes = TOTALS_BYTES_MAX;
    assert_fails(walk(f, craft(f, 1, "a", &liar)), E_DAMAGED, "add up");
    assert_fails(walk(f, craft(f, 1, "ac", (struct map[]){liar, liar})), E_DAMAGED, "limit");
    assert_fails(WALK_BYTES(f, "t\0\xff\xff\xff\xff\x0f\1k\1v\0"), E_DAMAGED, "malformed");
}

static void later_fields_are_skipped_or_refused(void **state)
{
    assert_ok(WALK_BYTES(*state, "t\0\1\1k\1v\2\3new\0"));
    assert_fails(WALK_BYTES(*state, "t\0\1\1k\1v\3\3new\0"), ENOTSUP, "upgrade");
    assert_fails(WALK_BYTES(*state, "t\0\1\1k\1v\4\0\2\0\0"), E_DAMAGED, "malformed");
    assert_fails(WALK_BYTES(*state, "t\0\1\1k\1v\0more"), E_DAMAGED, "malformed");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(random_edits_match_a_model_and_keep_pages_full),
        TEST(random_edits_with_huge_values_match_a_model),
        TEST(single_appends_fill_their_pages),
        TEST(a_mass_delete_shrinks_a_map_to_one_page),
        TEST(edits_that_change_nothing_write_nothing),
        TEST(one_edit_and_its_diff_touch_one_path),
        TEST(bad_edits_are_refused),
        TEST(moving_a_page_rewrites_only_the_path_to_it),
        TEST(crafted_pages_are_refused),
        TEST(later_fields_are_skipped_or_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
