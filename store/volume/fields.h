/* Fields that the head's and the catalog's records share. */
#pragma once

#include "store/base/buf.h"

/* NULL and "" are both stored as no bytes, and read back as NULL. */
static inline void field_add_text(struct buf *out, const char *text)
{
    buf_add_slice(out, slice_of_string(text ? text : ""));
}

static inline char *field_text(struct cursor *cursor)
{
    struct slice text = cursor_slice(cursor);

    if (text.size && memchr(text.data, 0, text.size))
        cursor->bad = true;
    if (cursor->bad || !text.size)
        return NULL;
    char *copy = memory_new(text.size + 1);
    memcpy(copy, text.data, text.size);
    return copy;
}

/* Counters, instants and durations are bounded, so that sums of a few cannot overflow. */
#define FIELD_NUMBER_MAX (UINT64_C(1) << 60)

static inline uint64_t field_number(struct cursor *cursor)
{
    return cursor_uint_max(cursor, FIELD_NUMBER_MAX);
}

static inline void field_add_time(struct buf *out, int64_t ms)
{
    buf_add_uint(out, MIN((uint64_t)MAX(ms, 0), FIELD_NUMBER_MAX));
}

static inline int64_t field_time(struct cursor *cursor)
{
    return (int64_t)field_number(cursor);
}
