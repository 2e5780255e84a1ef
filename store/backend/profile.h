/* The user's profile in the AWS files, ~/.aws/config and ~/.aws/credentials. */
#pragma once

#include "store/base/buf.h"

/* Where to look, from the environment. A path is NULL for a user without a home. */
struct profile_place {
    char *name;
    bool chosen; /* by AWS_PROFILE */
    char *config_path;
    char *credentials_path;
};

void profile_place_init(struct profile_place *place);
void profile_place_release(struct profile_place *place);

/* Each value is NULL if it is not set. */
struct profile {
    bool exists;
    char *key_id;
    char *secret;
    char *token;
    char *region;
    char *endpoint;
    char *role_arn;
    char *credential_process;
    char *sso;
};

/* Reads both files; the credentials file wins. A missing file is an empty one, and one that cannot
 * be read is -EACCES. Release the profile whatever the result. */
int profile_load(const struct profile_place *place, struct profile *profile);
void profile_release(struct profile *profile);
