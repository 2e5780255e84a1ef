#include "store/transfer/sums.h"

#include <openssl/evp.h>

#include "store/base/text.h"

struct sum {
    EVP_MD_CTX *context;
    bool working;
};

struct sum *sum_new(void)
{
    struct sum *sum = memory_new(sizeof(*sum));

    sum->context = EVP_MD_CTX_new();
    sum->working = sum->context && EVP_DigestInit_ex(sum->context, EVP_sha256(), NULL);
    return sum;
}

void sum_free(struct sum *sum)
{
    EVP_MD_CTX_free(sum->context);
    free(sum);
}

void sum_add(struct sum *sum, struct slice bytes)
{
    sum->working = sum->working && EVP_DigestUpdate(sum->context, bytes.data, bytes.size);
}

int sum_finish(struct sum *sum, uint8_t hash[HASH_SIZE])
{
    sum->working = sum->working && EVP_DigestFinal_ex(sum->context, hash, NULL) &&
                   EVP_DigestInit_ex(sum->context, NULL, NULL);
    return sum->working ? 0 : fail(EIO, "OpenSSL cannot compute SHA-256");
}

int sum_finish_line(struct sum *sum, const char *path, struct buf *line)
{
    static const char special[] = "\\\n\r";
    uint8_t hash[HASH_SIZE];

    TRY(sum_finish(sum, hash));
    buf_set(line, slice_of_string(strpbrk(path, special) ? "\\" : ""));
    text_add_hex(line, slice_of(hash, sizeof(hash)));
    buf_add(line, "  ", 2);
    for (; *path; path++) {
        const char *found = strchr(special, *path);

        if (found)
            buf_add(line, "\\", 1);
        buf_add(line, found ? &"\\nr"[found - special] : path, 1);
    }
    buf_add(line, "\n", 1);
    return 0;
}
