/* The two services that hand out temporary credentials: STS, and a container's endpoint. */
#pragma once

#include "store/backend/credentials.h"
#include "store/backend/http.h"

/* Settings from the environment; each is NULL if unset. */
struct credentials_services {
    struct http_client *http;
    char *sts_url; /* never NULL */
    char *role_arn;
    char *session_name;
    char *identity_file;
    char *container_url;
    char *container_path;
    char *container_token;
    char *container_token_file;
};

void credentials_services_init(struct credentials_services *services, const char *region,
                               const char *ca_file);
void credentials_services_release(struct credentials_services *services);

/* One attempt each, with the token file read anew. Release `out` whatever the result. */
int credentials_from_sts(const struct credentials_services *services, struct attempt *attempt,
                         struct credentials *out);
int credentials_from_container(const struct credentials_services *services, struct attempt *attempt,
                               struct credentials *out);

/* Whether secrets may travel to this host without TLS: loopback, and the agents of ECS and EKS. */
bool credentials_host_is_local(const char *host);
