#include "store/backend/credentials_service.h"

#include <arpa/inet.h>
#include <strings.h>

#include "store/backend/instant.h"
#include "store/backend/s3_address.h"
#include "store/backend/setting.h"
#include "store/backend/url.h"
#include "store/backend/xml.h"
#include "store/base/text.h"

#define ECS_AGENT "169.254.170.2"
#define STS_RESULT "AssumeRoleWithWebIdentityResponse/AssumeRoleWithWebIdentityResult/Credentials/"

void credentials_services_init(struct credentials_services *services, const char *region,
                               const char *ca_file)
{
    *services = (struct credentials_services){
        .http = http_client_new(ca_file, NULL),
        .sts_url = setting_get_either("AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"),
        .role_arn = setting_get("AWS_ROLE_ARN"),
        .session_name = setting_get("AWS_ROLE_SESSION_NAME"),
        .identity_file = setting_get_path("AWS_WEB_IDENTITY_TOKEN_FILE"),
        .container_url = setting_get("AWS_CONTAINER_CREDENTIALS_FULL_URI"),
        .container_path = setting_get("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"),
        .container_token = setting_get("AWS_CONTAINER_AUTHORIZATION_TOKEN"),
        .container_token_file = setting_get_path("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
    };
    if (!services->sts_url)
        services->sts_url = aws_service_url("sts", region);
}

void credentials_services_release(struct credentials_services *services)
{
    http_client_free(services->http);
    free(services->sts_url);
    free(services->role_arn);
    free(services->session_name);
    free(services->identity_file);
    free(services->container_url);
    free(services->container_path);
    free(services->container_token);
    free(services->container_token_file);
}

static int check_complete(const char *server, const char *expiration, struct credentials *out)
{
    if (!out->key_id || !*out->key_id || !out->secret || !*out->secret)
        return fail(EACCES, "%s sent no credentials", server);
    if (expiration && !instant_parse(expiration, &out->expires_ms))
        return fail(EACCES, "%s sent credentials with an unreadable expiration", server);
    if (out->token && !*out->token)
        free(TAKE(out->token));
    return 0;
}

static int explain_sts(const char *server, const struct http_reply *reply, const char *token)
{
    AUTO_FREE char *code = xml_find(buf_slice(reply->body), "ErrorResponse/Error/Code");
    AUTO_FREE char *words = xml_find(buf_slice(reply->body), "ErrorResponse/Error/Message");
    int kind = http_may_pass(reply) ? E_PASSING : EACCES;

    if (code && (!strcmp(code, "IDPCommunicationError") || !strcmp(code, "Throttling")))
        kind = E_PASSING;
    /* The file may be about to be replaced, and STS at times refuses a token that is good. */
    if (code && (!strncmp(code, "ExpiredToken", 12) || !strcmp(code, "InvalidIdentityToken")))
        kind = E_EXPIRED;
    return fail(kind, "%s refused the web identity token with status %d: %s", server, reply->status,
                http_quote(words ? words : code, token).text);
}

int credentials_from_sts(const struct credentials_services *services, struct attempt *attempt,
                         struct credentials *out)
{
    SCOPED(endpoint_release) struct endpoint endpoint = {0};
    AUTO_FREE char *token = NULL;
    AUTO_BUF form = {0};
    AUTO_BUF body = {0};

    if (!services->role_arn)
        return fail(EACCES, "AWS_WEB_IDENTITY_TOKEN_FILE is set, but AWS_ROLE_ARN is not");
    TRY(endpoint_parse(services->sts_url, "the endpoint of STS", &endpoint));
    TRY(setting_read_token(services->identity_file, &token));
    url_add_field(&form, "Action", "AssumeRoleWithWebIdentity");
    url_add_field(&form, "Version", "2011-06-15");
    url_add_field(&form, "RoleArn", services->role_arn);
    url_add_field(&form, "RoleSessionName",
                  services->session_name ? services->session_name : "berthfs");
    url_add_field(&form, "WebIdentityToken", token);

    AUTO_FREE char *server = string_format("STS at %s", endpoint.authority);
    SCOPED(http_request_release)
    struct http_request request = {"POST", services->sts_url, server, .body = buf_slice(&form)};
    struct http_reply reply = {.body = &body};
    http_add_header(&request, "content-type: application/x-www-form-urlencoded");
    TRY(http_send(services->http, attempt, &request, &reply));
    if (!http_succeeded(&reply))
        return explain_sts(server, &reply, token);

    AUTO_FREE char *expiration = xml_find(buf_slice(&body), STS_RESULT "Expiration");
    out->key_id = xml_find(buf_slice(&body), STS_RESULT "AccessKeyId");
    out->secret = xml_find(buf_slice(&body), STS_RESULT "SecretAccessKey");
    out->token = xml_find(buf_slice(&body), STS_RESULT "SessionToken");
    return check_complete(server, expiration, out);
}

bool credentials_host_is_local(const char *host)
{
    static const char *const hosts[] = {"localhost", "[::1]", ECS_AGENT, "169.254.170.23",
                                        "[fd00:ec2::23]"};
    struct in_addr address;

    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        if (!strcasecmp(host, hosts[i]))
            return true;
    }
    return inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
}

static char *container_url(const struct credentials_services *services)
{
    const char *path = services->container_path;

    return path ? string_format("http://" ECS_AGENT "/%s", path + (*path == '/'))
                : string_copy(services->container_url);
}

static int read_container_reply(const char *server, const struct http_reply *reply,
                                const char *token, struct credentials *out)
{
    AUTO_JSON *json = json_loads(buf_string(reply->body), 0, NULL);

    if (!http_succeeded(reply))
        return fail(http_may_pass(reply) ? E_PASSING : E_EXPIRED,
                    "%s gave no credentials, but status %d: %s", server, reply->status,
                    http_quote(json_string_value(json_object_get(json, "message")), token).text);
    out->key_id = text_json_get(json, "AccessKeyId");
    out->secret = text_json_get(json, "SecretAccessKey");
    out->token = text_json_get(json, "Token");
    return check_complete(server, json_string_value(json_object_get(json, "Expiration")), out);
}

int credentials_from_container(const struct credentials_services *services, struct attempt *attempt,
                               struct credentials *out)
{
    AUTO_FREE char *url = container_url(services);
    AUTO_FREE char *before_query = string_format("%.*s", (int)strcspn(url, "?"), url);
    SCOPED(endpoint_release) struct endpoint endpoint = {0};
    AUTO_FREE char *token = NULL;
    AUTO_BUF body = {0};

    TRY(endpoint_parse(before_query, "AWS_CONTAINER_CREDENTIALS_FULL_URI", &endpoint));
    bool local = credentials_host_is_local(endpoint.host);
    if (!endpoint.tls && !local)
        return fail(EACCES, "AWS_CONTAINER_CREDENTIALS_FULL_URI must use https:// for %s",
                    endpoint.host);
    if (services->container_token_file)
        TRY(setting_read_token(services->container_token_file, &token));
    else
        token = string_copy(services->container_token);
    TRY(setting_check_secret(token, "AWS_CONTAINER_AUTHORIZATION_TOKEN"));

    AUTO_FREE char *server = string_format("the container's endpoint at %s", endpoint.authority);
    SCOPED(http_request_release)
    struct http_request request = {"GET", url, server, .direct = local};
    struct http_reply reply = {.body = &body};
    if (token)
        http_add_header(&request, "authorization: %s", token);
    TRY(http_send(services->http, attempt, &request, &reply));
    return read_container_reply(server, &reply, token, out);
}
