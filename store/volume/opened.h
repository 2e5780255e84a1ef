/* The inside of an open volume, for volume.c and change.c. */
#pragma once

#include "store/volume/head.h"

struct volume {
    struct backend *backend;
    struct keys *keys;
    struct blobs *blobs;
    struct volume_id id;
    pthread_mutex_t mutex; /* guards the two below, and is never held across a request */
    struct head head;      /* the one with the highest counter seen */
    struct etag etag;
};

/* Makes a head that was read or written the latest seen, unless a later one is known. */
void volume_adopt(struct volume *volume, const struct head *head, const struct etag *etag);
