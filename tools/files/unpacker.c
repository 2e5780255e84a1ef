#include "tools/files/unpacker.h"

#include <archive.h>
#include <endian.h>

#include "store/base/clock.h"

struct unpacker {
    struct archive *archive;
    int fd;
    struct slice start;
    bool ended;

    /* libarchive passes over the sum and the size that end a gzip file, so they are checked here.
     */
    bool gzip;
    uint32_t crc_table[256];
    uint32_t crc;
    uint32_t size;
    uint8_t tail[8]; /* the last bytes read */

    uint8_t bytes[256 << 10];
};

static la_ssize_t read_more(struct archive *archive, void *context, const void **out)
{
    struct unpacker *unpacker = context;
    ssize_t got = (ssize_t)unpacker->start.size;

    *out = got ? unpacker->start.data : unpacker->bytes;
    unpacker->start.size = 0;
    if (!got)
        got = read(unpacker->fd, unpacker->bytes, sizeof(unpacker->bytes));
    if (got < 0) {
        archive_set_error(archive, errno, "%s", strerror(errno));
        return -1;
    }
    size_t fresh = MIN((size_t)got, sizeof(unpacker->tail));
    size_t kept = sizeof(unpacker->tail) - fresh;

    memmove(unpacker->tail, unpacker->tail + fresh, kept);
    memcpy(unpacker->tail + kept, (const uint8_t *)*out + got - fresh, fresh);
    return got;
}

static int explain(const struct unpacker *unpacker)
{
    const char *why = archive_error_string(unpacker->archive);

    return fail(EINVAL, "%s", why ? why : "it cannot be decompressed");
}

static void start_crc(struct unpacker *unpacker)
{
    for (uint32_t byte = 0; byte < COUNT_OF(unpacker->crc_table); byte++) {
        uint32_t crc = byte;

        for (int bit = 0; bit < 8; bit++)
            crc = crc & 1 ? (crc >> 1) ^ 0xedb88320 : crc >> 1;
        unpacker->crc_table[byte] = crc;
    }
    unpacker->crc = UINT32_MAX;
}

void unpacker_free(struct unpacker *unpacker)
{
    archive_read_free(unpacker->archive);
    free(unpacker);
}

int unpacker_open(int fd, struct slice start, struct unpacker **out)
{
    OWNED(unpacker) *unpacker = memory_new(sizeof(*unpacker));
    struct archive *archive = unpacker->archive = archive_read_new();
    struct archive_entry *whole;

    if (!archive)
        return fail(ENOMEM, "out of memory");
    unpacker->fd = fd;
    unpacker->start = start;
    archive_read_support_format_raw(archive);
    archive_read_support_filter_gzip(archive);
    archive_read_support_filter_bzip2(archive);
    archive_read_support_filter_xz(archive);
    archive_read_support_filter_zstd(archive);
    if (archive_read_open(archive, unpacker, NULL, read_more, NULL) != ARCHIVE_OK ||
        archive_read_next_header(archive, &whole) != ARCHIVE_OK)
        return explain(unpacker);
    unpacker->gzip = archive_filter_code(archive, 0) == ARCHIVE_FILTER_GZIP;
    start_crc(unpacker);
    *out = TAKE(unpacker);
    return 0;
}

int unpacker_next(struct unpacker *unpacker, struct slice *bytes)
{
    const void *data = NULL;
    size_t size = 0;
    la_int64_t offset;
    int r = unpacker->ended ? ARCHIVE_EOF
                            : archive_read_data_block(unpacker->archive, &data, &size, &offset);

    if (r != ARCHIVE_OK && r != ARCHIVE_EOF)
        return explain(unpacker);
    unpacker->ended = r == ARCHIVE_EOF;
    *bytes = slice_of(data, unpacker->ended ? 0 : size);
    unpacker->size += bytes->size;
    uint32_t crc = unpacker->crc;

    for (size_t i = 0; unpacker->gzip && i < bytes->size; i++)
        crc = unpacker->crc_table[(crc ^ bytes->data[i]) & 0xff] ^ (crc >> 8);
    unpacker->crc = crc;
    return 0;
}

int unpacker_finish(struct unpacker *unpacker)
{
    struct slice rest;
    uint32_t stated[2];

    while (!unpacker->ended) {
        TRY(waiter_check());
        TRY(unpacker_next(unpacker, &rest));
    }
    memcpy(stated, unpacker->tail, sizeof(stated));
    /* Another size means padding, or several streams joined: the tail is not the sum of all. */
    if (unpacker->gzip && le32toh(stated[1]) == unpacker->size &&
        le32toh(stated[0]) != ~unpacker->crc)
        return fail(EINVAL, "it fails its gzip checksum");
    return 0;
}
