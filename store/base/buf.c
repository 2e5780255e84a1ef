#include "store/base/buf.h"

#include <endian.h>
#include <stdarg.h>
#include <stdio.h>

int slice_compare(struct slice a, struct slice b)
{
    size_t common = MIN(a.size, b.size);
    int order = common ? memcmp(a.data, b.data, common) : 0;

    return order ? order : (a.size > b.size) - (a.size < b.size);
}

void buf_release(struct buf *buf)
{
    free(buf->data);
    *buf = (struct buf){0};
}

uint8_t *buf_extend(struct buf *buf, size_t size)
{
    size_t needed = buf->size + size + 1;

    if (!buf->data || needed > buf->capacity) {
        buf->capacity = MAX(needed, MAX(buf->capacity * 2, 32));
        buf->data = memory_resize(buf->data, buf->capacity);
    }
    buf->size += size;
    buf->data[buf->size] = 0;
    return buf->data + buf->size - size;
}

void buf_truncate(struct buf *buf, size_t size)
{
    if (size < buf->size) {
        buf->size = size;
        buf->data[size] = 0;
    }
}

void buf_add(struct buf *buf, const void *data, size_t size)
{
    if (size)
        memcpy(buf_extend(buf, size), data, size);
}

void buf_set(struct buf *buf, struct slice bytes)
{
    buf_truncate(buf, 0);
    buf_add(buf, bytes.data, bytes.size);
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (length <= 0)
        return;
    va_start(args, format);
    vsnprintf((char *)buf_extend(buf, length), (size_t)length + 1, format, args);
    va_end(args);
}

void buf_add_uint(struct buf *buf, uint64_t value)
{
    uint8_t bytes[10];
    size_t size = 0;

    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (uint8_t)(value | 0x80);
    bytes[size++] = (uint8_t)value;
    buf_add(buf, bytes, size);
}

void buf_add_int(struct buf *buf, int64_t value)
{
    buf_add_uint(buf, ((uint64_t)value << 1) ^ (value < 0 ? UINT64_MAX : 0));
}

void buf_add_be64(struct buf *buf, uint64_t value)
{
    uint64_t big = htobe64(value);

    buf_add(buf, &big, sizeof(big));
}

void buf_add_slice(struct buf *buf, struct slice bytes)
{
    buf_add_uint(buf, bytes.size);
    buf_add(buf, bytes.data, bytes.size);
}

struct slice cursor_take(struct cursor *cursor, size_t size)
{
    if (size > cursor->rest.size)
        cursor->bad = true;
    if (cursor->bad || !size)
        return slice_of("", 0);
    struct slice taken = slice_of(cursor->rest.data, size);
    cursor->rest = slice_of(cursor->rest.data + size, cursor->rest.size - size);
    return taken;
}

void cursor_copy(struct cursor *cursor, void *out, size_t size)
{
    struct slice taken = cursor_take(cursor, size);

    if (cursor->bad)
        memset(out, 0, size);
    else
        memcpy(out, taken.data, taken.size);
}

uint64_t cursor_uint(struct cursor *cursor)
{
    uint64_t value = 0;

    for (size_t i = 0; !cursor->bad && i < 10 && i < cursor->rest.size; i++) {
        uint8_t byte = cursor->rest.data[i];
        if ((i == 9 && byte > 1) || (i > 0 && byte == 0))
            break;
        value |= (uint64_t)(byte & 0x7f) << (7 * i);
        if (byte < 0x80) {
            cursor_take(cursor, i + 1);
            return value;
        }
    }
    cursor->bad = true;
    return 0;
}

uint64_t cursor_uint_max(struct cursor *cursor, uint64_t max)
{
    uint64_t value = cursor_uint(cursor);

    if (value <= max)
        return value;
    cursor->bad = true;
    return 0;
}

int64_t cursor_int(struct cursor *cursor)
{
    uint64_t value = cursor_uint(cursor);

    return (int64_t)((value >> 1) ^ (value & 1 ? UINT64_MAX : 0));
}

uint64_t cursor_be64(struct cursor *cursor)
{
    uint64_t big;

    cursor_copy(cursor, &big, sizeof(big));
    return be64toh(big);
}

struct slice cursor_slice(struct cursor *cursor)
{
    return cursor_take(cursor, cursor_uint_max(cursor, cursor->rest.size));
}
