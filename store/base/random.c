#include "store/base/random.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

void random_fill(void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = getrandom((char *)out + done, size - done, 0);
        if (got < 0 && errno != EINTR) {
            perror("berthfs: getrandom");
            abort();
        }
        done += got > 0 ? got : 0;
    }
}

uint64_t random_id(void)
{
    uint64_t id = 0;

    while (!id)
        random_fill(&id, sizeof(id));
    return id;
}
