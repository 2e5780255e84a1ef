#include "store/format/record.h"

void record_add_tail(struct buf *out)
{
    buf_add_uint(out, 0);
}

void record_explain_newer(const char *what)
{
    error_set("%s was written by a newer release; upgrade berthfs", what);
}

int record_read_tail(struct cursor *cursor, const char *what)
{
    bool newer = false;

    for (uint64_t before = 0, tag; (tag = cursor_uint(cursor)); before = tag) {
        cursor_slice(cursor);
        cursor->bad |= tag <= before;
        newer |= tag & 1;
    }
    if (cursor->bad)
        return fail_malformed(what);
    return newer ? fail_newer(what) : 0;
}

int record_read_end(struct cursor *cursor, const char *what)
{
    TRY(record_read_tail(cursor, what));
    return cursor->rest.size ? fail_malformed(what) : 0;
}
