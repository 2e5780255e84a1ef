/* Where an s3:// location is, going by the environment and the AWS profile. */
#pragma once

#include "store/backend/url.h"

struct s3_address {
    char *bucket;
    char *prefix; /* "" or ending in '/' */
    char *region;
    /* Of the bucket itself: its name leads the authority (virtual host) or ends the path. */
    struct endpoint endpoint;
};

/* Takes what follows "s3://". Release the address whatever the result. */
int s3_address_parse(const char *text, struct s3_address *out);
void s3_address_release(struct s3_address *address);

/* The URL of one of Amazon's own services, in a new string. */
char *aws_service_url(const char *service, const char *region);
