#include "store/transfer/journal.h"

#include "store/base/file.h"

enum {
    RECENT_MAX = 8 << 20
};

void journal_release(struct journal *journal)
{
    if (journal->spill)
        (void)fclose(journal->spill);
    buf_release(&journal->recent);
    *journal = (struct journal){0};
}

static int spill(struct journal *journal)
{
    size_t size = journal->recent.size;

    if (!journal->spill)
        journal->spill = tmpfile();
    if (!journal->spill)
        return fail_system("cannot make a temporary file");
    TRY(file_write(fileno(journal->spill), &size, sizeof(size)));
    TRY(file_write(fileno(journal->spill), journal->recent.data, size));
    journal->spilled += sizeof(size) + size;
    buf_truncate(&journal->recent, 0);
    return 0;
}

int journal_add(struct journal *journal, struct slice record)
{
    buf_add_slice(&journal->recent, record);
    int r = journal->recent.size < RECENT_MAX ? 0 : spill(journal);

    return r < 0 ? fail_within(r, "keeping the list of paths") : 0;
}

static int replay_block(struct slice block, int (*visit)(void *context, struct slice record),
                        void *context)
{
    for (struct cursor cursor = cursor_of(block); cursor.rest.size && !cursor.bad;)
        TRY(visit(context, cursor_slice(&cursor)));
    return 0;
}

int journal_replay(const struct journal *journal, int (*visit)(void *context, struct slice record),
                   void *context)
{
    for (uint64_t offset = 0; offset < journal->spilled;) {
        AUTO_BUF block = {0};
        size_t size;

        TRY(file_read_at(fileno(journal->spill), &size, sizeof(size), offset));
        offset += sizeof(size);
        TRY(file_read_at(fileno(journal->spill), buf_extend(&block, size), size, offset));
        offset += size;
        TRY(replay_block(buf_slice(&block), visit, context));
    }
    return replay_block(buf_slice(&journal->recent), visit, context);
}
