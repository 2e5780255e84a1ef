#include "store/transfer/stream.h"

#include "store/base/clock.h"
#include "store/format/content.h"

struct stream {
    int (*take)(void *context, struct slice bytes);
    void *context;
    uint64_t offset;
};

static int fill_to(struct stream *stream, uint64_t offset)
{
    static uint8_t zeroes[64 << 10]; /* not const, so that it takes no room in the program */

    while (stream->offset < offset) {
        size_t size = MIN(sizeof(zeroes), offset - stream->offset);

        TRY(waiter_check());
        TRY(stream->take(stream->context, slice_of(zeroes, size)));
        stream->offset += size;
    }
    return 0;
}

static int pass_on(void *context, uint64_t offset, struct slice bytes)
{
    struct stream *stream = context;

    TRY(waiter_check());
    TRY(fill_to(stream, offset));
    stream->offset += bytes.size;
    return stream->take(stream->context, bytes);
}

int stream_file(struct blobs *blobs, const struct entry *file,
                int (*take)(void *context, struct slice bytes), void *context)
{
    struct stream stream = {take, context};

    TRY(content_stream(blobs, file, pass_on, &stream));
    return fill_to(&stream, file->attrs.size);
}
