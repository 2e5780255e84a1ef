/* Changes are gathered a chunk at a time. A base that has a map is edited in place, so chunks that
 * did not change cost nothing; any other is small, and is copied. */
#include "store/format/chunk.h"

struct content_editor {
    struct writer *writer;
    const struct entry *base;
    uint64_t reached; /* by the changes so far */
    struct chunk chunk;
    /* The result before that chunk: in `few` for as long as it fits there. */
    struct extent few[ENTRY_EXTENTS_MAX];
    size_t few_count;
    struct map_editor *map;
    struct buf key;
    struct buf value;
};

static bool edits_in_place(const struct content_editor *editor)
{
    return !ref_is_null(&editor->base->map.root);
}

struct content_editor *content_editor_new(struct writer *writer, const struct entry *base)
{
    static const struct entry empty;
    struct content_editor *editor = memory_new(sizeof(*editor));

    editor->writer = writer;
    editor->base = base ? base : &empty;
    if (edits_in_place(editor))
        editor->map = map_editor_new(writer, &extent_map, &editor->base->map);
    return editor;
}

void content_editor_free(struct content_editor *editor)
{
    chunk_release(&editor->chunk);
    map_editor_drop(&editor->map);
    buf_release(&editor->key);
    buf_release(&editor->value);
    free(editor);
}

static int put_in_map(struct content_editor *editor, const struct extent *extent)
{
    extent_encode(extent, &editor->key, &editor->value);
    return map_editor_put(editor->map, buf_slice(&editor->key), buf_slice(&editor->value));
}

static int put_extent(void *context, const struct extent *extent)
{
    struct content_editor *editor = context;

    if (!editor->map && editor->few_count < ENTRY_EXTENTS_MAX) {
        editor->few[editor->few_count++] = *extent;
        return 0;
    }
    if (!editor->map) {
        editor->map = map_editor_new(editor->writer, &extent_map, NULL);
        for (size_t i = 0; i < ENTRY_EXTENTS_MAX; i++)
            TRY(put_in_map(editor, &editor->few[i]));
        editor->few_count = 0;
    }
    return put_in_map(editor, extent);
}

static int remove_extent(void *context, const struct extent *extent)
{
    struct content_editor *editor = context;

    if (!edits_in_place(editor))
        return 0;
    extent_encode(extent, &editor->key, NULL);
    return map_editor_remove(editor->map, buf_slice(&editor->key));
}

static int close_chunk(struct content_editor *editor)
{
    struct chunk *chunk = &editor->chunk;
    const struct extents *before = &chunk->before;
    size_t old = 0;

    if (!chunk->change_count && edits_in_place(editor))
        return 0;
    TRY(chunk_overlay(chunk, writer_blobs(editor->writer), editor->base));
    TRY(chunk_store(chunk, editor->writer));
    for (size_t i = 0; i < chunk->after.count; i++) {
        uint64_t end = extent_end(&chunk->after.items[i]);
        for (; old < before->count && extent_end(&before->items[old]) <= end; old++)
            if (extent_end(&before->items[old]) < end)
                TRY(remove_extent(editor, &before->items[old]));
        TRY(put_extent(editor, &chunk->after.items[i]));
    }
    for (; old < before->count; old++)
        TRY(remove_extent(editor, &before->items[old]));
    return 0;
}

/* Moves on to the chunk of an offset, keeping or dropping the chunks in between. */
static int move_to(struct content_editor *editor, uint64_t offset, bool keep)
{
    uint64_t from = editor->chunk.start + CHUNK_SIZE;
    uint64_t to = offset - offset % CHUNK_SIZE;

    if (to == editor->chunk.start)
        return 0;
    TRY(close_chunk(editor));
    chunk_reset(&editor->chunk, to);
    if (keep == edits_in_place(editor))
        return 0;
    return content_extents(writer_blobs(editor->writer), editor->base, from, to - from,
                           keep ? put_extent : remove_extent, editor);
}

static int begin_change(struct content_editor *editor, uint64_t offset, uint64_t size)
{
    if (offset > INT64_MAX || size > INT64_MAX - offset)
        return fail(EFBIG, "a file passes the limit of 2^63 - 1 bytes");
    if (offset < editor->reached)
        return fail(EINVAL, "changes to a file are out of order");
    editor->reached = offset + size;
    return 0;
}

static uint64_t left_in_chunk(uint64_t offset)
{
    return CHUNK_SIZE - offset % CHUNK_SIZE;
}

int content_editor_write(struct content_editor *editor, uint64_t offset, struct slice bytes)
{
    if (bytes.size)
        TRY(begin_change(editor, offset, bytes.size));
    for (size_t done = 0, size; done < bytes.size; done += size) {
        size = MIN(bytes.size - done, left_in_chunk(offset + done));
        TRY(move_to(editor, offset + done, true));
        chunk_write(&editor->chunk, offset + done, slice_of(bytes.data + done, size));
    }
    return 0;
}

int content_editor_place(struct content_editor *editor, const struct extent *extent)
{
    if (!extent_valid(extent))
        return fail(EINVAL, "an extent does not fit its blob or its chunk");
    TRY(begin_change(editor, extent->offset, extent->size));
    TRY(move_to(editor, extent->offset, true));
    chunk_place(&editor->chunk, extent);
    return 0;
}

int content_editor_punch(struct content_editor *editor, uint64_t offset, uint64_t size)
{
    if (!size || offset >= INT64_MAX)
        return 0;
    size = MIN(size, INT64_MAX - offset);
    TRY(begin_change(editor, offset, size));
    TRY(move_to(editor, offset, true));
    chunk_punch(&editor->chunk, offset, MIN(size, left_in_chunk(offset)));
    if (size <= left_in_chunk(offset))
        return 0;
    TRY(move_to(editor, offset + size - 1, false));
    chunk_punch(&editor->chunk, editor->chunk.start, offset + size - editor->chunk.start);
    return 0;
}

/* Returns 1 and fills in the bytes if a tiny file has no holes, else 0. */
static int finish_inline(struct content_editor *editor, struct entry *result)
{
    struct chunk *chunk = &editor->chunk;
    struct blobs *blobs = writer_blobs(editor->writer);
    size_t written = chunk->fresh.size;
    uint64_t size = result->attrs.size;

    chunk_punch(chunk, size, CHUNK_SIZE - size);
    TRY(chunk_overlay(chunk, blobs, editor->base));
    for (size_t i = 0; i < chunk->after.count; i++)
        size -= chunk->after.items[i].size;
    int r = size ? 0 : chunk_load(chunk, blobs);
    if (r < 0 && r != -E_DAMAGED)
        return r;
    if (r == 0 && !size) {
        buf_set(&result->bytes, buf_slice(&chunk->fresh));
        return 1;
    }
    chunk->change_count--;
    chunk->before.count = chunk->after.count = 0;
    buf_truncate(&chunk->fresh, written);
    return 0;
}

static int add_to_entry(void *context, const struct extent *extent)
{
    struct entry *file = context;

    if (file->extent_count == ENTRY_EXTENTS_MAX)
        return fail(E_DAMAGED, "a file has more extents than its totals say");
    file->extents[file->extent_count++] = *extent;
    file->allocated += extent->size;
    return 0;
}

static int finish_extents(struct content_editor *editor, struct entry *result)
{
    struct entry mapped = {.attrs.size = result->attrs.size};

    if (result->attrs.size < editor->base->attrs.size)
        TRY(content_editor_punch(editor, result->attrs.size, UINT64_MAX));
    TRY(move_to(editor, (uint64_t)INT64_MAX + 1, true));
    for (size_t i = 0; i < editor->few_count; i++)
        TRY(add_to_entry(result, &editor->few[i]));
    if (editor->map)
        TRY(map_editor_finish(editor->map, &mapped.map));
    if (mapped.map.totals.items <= ENTRY_EXTENTS_MAX)
        return content_extents(writer_blobs(editor->writer), &mapped, 0, UINT64_MAX, add_to_entry,
                               result);
    result->map = mapped.map;
    result->allocated = mapped.map.totals.bytes;
    return 0;
}

/* For a size that no change has passed. */
static int finish(struct content_editor *editor, uint64_t size, struct entry *file)
{
    AUTO_ENTRY result = {.attrs.size = size};
    int r = size <= ENTRY_INLINE_MAX ? finish_inline(editor, &result) : 0;

    TRY(r == 0 ? finish_extents(editor, &result) : r);
    file->attrs.size = size;
    file->allocated = result.allocated + result.bytes.size;
    buf_set(&file->bytes, buf_slice(&result.bytes));
    file->extent_count = result.extent_count;
    memcpy(file->extents, result.extents, sizeof(file->extents));
    file->map = result.map;
    return 0;
}

int content_editor_finish(struct content_editor *editor, uint64_t size, struct entry *file)
{
    AUTO_ENTRY longer = {0};

    if (size > INT64_MAX)
        return fail(EFBIG, "a file passes the limit of 2^63 - 1 bytes");
    if (size >= editor->reached)
        return finish(editor, size, file);
    TRY(finish(editor, editor->reached, &longer));
    OWNED(content_editor) *cutter = content_editor_new(editor->writer, &longer);
    return finish(cutter, size, file);
}
