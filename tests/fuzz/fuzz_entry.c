/* Entries, with their references, extents, totals and xattrs. */
#include "store/format/entry.h"
#include "store/format/xattrs.h"
#include "tests/fuzz/fuzz.h"

void fuzz_seeds(void)
{
    const uint32_t types[] = {S_IFREG, S_IFDIR, S_IFLNK, S_IFIFO, S_IFCHR};
    const struct ref ref = {{1}, {1, 1}, 0, 100, 100};

    for (size_t i = 0; i < COUNT_OF(types); i++) {
        AUTO_ENTRY entry = {.attrs = {.ino = 2, .mode = types[i], .size = 500},
                            .extent_count = 2,
                            .extents = {{0, 10, 0, ref}, {100, 50, 10, ref}}};
        AUTO_BUF bytes = {0};
        if (types[i] == S_IFDIR)
            entry.map = (struct map){ref, {.items = 1, .files = 1}};
        if (types[i] == S_IFLNK)
            buf_set(&entry.bytes, slice_of_string("target"));
        require(xattrs_set(&entry.xattrs, "user.a", slice_of_string("value")) == 0);
        entry_encode(&entry, &bytes);
        seed_add(buf_slice(&bytes));
    }
}

/* An entry has one encoding, but for the fields in its tail that are skipped. */
int fuzz_one(struct slice input)
{
    AUTO_ENTRY entry = {0};
    AUTO_BUF again = {0};

    TRY(entry_decode(input, &entry));
    entry_encode(&entry, &again);
    require(again.size <= input.size && memcmp(again.data, input.data, again.size - 1) == 0);
    xattrs_remove(&entry.xattrs, "user.a");
    TRY(xattrs_set(&entry.xattrs, "user.b", slice_of_string("value")));
    require(xattrs_valid(buf_slice(&entry.xattrs)));
    return 0;
}
