/* Bytes: a borrowed slice, a growing buffer to encode into, and the one bounds-checked cursor that
 * decodes everything stored. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "store/base/memory.h"

struct slice {
    const uint8_t *data;
    size_t size;
};

static inline struct slice slice_of(const void *data, size_t size)
{
    return (struct slice){data, size};
}

static inline struct slice slice_of_string(const char *text)
{
    return slice_of(text, strlen(text));
}

/* Orders as memcmp does, a prefix first. */
int slice_compare(struct slice a, struct slice b);

/* Zeroed is empty. Once anything was added, a NUL follows the last byte. */
struct buf {
    uint8_t *data;
    size_t size;
    size_t capacity;
};
#define AUTO_BUF SCOPED(buf_release) struct buf

void buf_release(struct buf *buf);
/* Grows by size bytes, not initialised, and returns where they start. */
uint8_t *buf_extend(struct buf *buf, size_t size) __attribute__((returns_nonnull));
void buf_truncate(struct buf *buf, size_t size);
void buf_add(struct buf *buf, const void *data, size_t size);
void buf_set(struct buf *buf, struct slice bytes);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF_LIKE(2, 3);
void buf_add_uint(struct buf *buf, uint64_t value);      /* LEB128 */
void buf_add_int(struct buf *buf, int64_t value);        /* zigzag, then LEB128 */
void buf_add_be64(struct buf *buf, uint64_t value);      /* sorts as the number does */
void buf_add_slice(struct buf *buf, struct slice bytes); /* its size as a uint, then the bytes */

static inline struct slice buf_slice(const struct buf *buf)
{
    return slice_of(buf->data, buf->size);
}

static inline const char *buf_string(const struct buf *buf)
{
    return buf->data ? (const char *)buf->data : "";
}

/* A read past the end or of a malformed number sets `bad`, and from then on every read gives
 * zeroes. Decode a whole record, then check once. */
struct cursor {
    struct slice rest;
    bool bad;
};

static inline struct cursor cursor_of(struct slice bytes)
{
    return (struct cursor){bytes, false};
}

struct slice cursor_take(struct cursor *cursor, size_t size);
void cursor_copy(struct cursor *cursor, void *out, size_t size);
uint64_t cursor_uint(struct cursor *cursor);
uint64_t cursor_uint_max(struct cursor *cursor, uint64_t max); /* a larger value is bad */
int64_t cursor_int(struct cursor *cursor);
uint64_t cursor_be64(struct cursor *cursor);
struct slice cursor_slice(struct cursor *cursor);
