#include "store/backend/s3_address.h"

#include "store/backend/profile.h"
#include "store/backend/setting.h"

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"
#define NAME_CHARACTERS HOST_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"

enum {
    BUCKET_MAX = 255
};

static bool is_made_of(const char *text, const char *characters)
{
    return !text[strspn(text, characters)];
}

char *aws_service_url(const char *service, const char *region)
{
    return string_format("https://%s.%s.amazonaws.com%s", service, region,
                         strncmp(region, "cn-", 3) ? "" : ".cn");
}

static int parse_bucket(const char *text, struct s3_address *out)
{
    size_t length = strcspn(text, "/");

    out->bucket = string_format("%.*s", (int)length, text);
    if (!length)
        return fail(E_USAGE, "the location names no bucket: write s3://bucket/prefix");
    /* What stands here instead may be a password, so it is not repeated. */
    if (length > BUCKET_MAX || *text == '.' || !is_made_of(out->bucket, NAME_CHARACTERS "."))
        return fail(E_USAGE, "a bucket's name has only letters, digits, '.', '-' and '_': write "
                             "s3://bucket/prefix, with the server in AWS_ENDPOINT_URL");
    return url_parse_prefix(text + length + (text[length] == '/'), &out->prefix);
}

/* Fills in from the profile what the environment left unset. */
static int consult_profile(char **region, char **url)
{
    SCOPED(profile_place_release) struct profile_place place = {0};
    SCOPED(profile_release) struct profile profile = {0};

    if (*region && *url)
        return 0;
    profile_place_init(&place);
    TRY(profile_load(&place, &profile));
    if (!*region)
        *region = profile.region ? TAKE(profile.region) : string_copy("us-east-1");
    if (!*url)
        *url = TAKE(profile.endpoint);
    return 0;
}

static int place_bucket(struct s3_address *address, bool is_amazon)
{
    AUTO_FREE char *style = setting_get("BERTHFS_S3_ADDRESSING");
    /* A dot in the name would not match the wildcard in Amazon's certificate. */
    bool in_host = style ? !strcmp(style, "virtual")
                         : is_amazon && is_made_of(address->bucket, HOST_CHARACTERS);

    if (style && !in_host && strcmp(style, "path") != 0)
        return fail(E_USAGE, "BERTHFS_S3_ADDRESSING must be path or virtual, not %s", style);
    char **part = in_host ? &address->endpoint.authority : &address->endpoint.path;
    AUTO_FREE char *before = *part;
    *part = in_host ? string_format("%s.%s", address->bucket, before)
                    : string_format("%s/%s", before, address->bucket);
    return 0;
}

int s3_address_parse(const char *text, struct s3_address *out)
{
    AUTO_FREE char *url = setting_get_either("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");

    TRY(parse_bucket(text, out));
    out->region = setting_get_either("AWS_REGION", "AWS_DEFAULT_REGION");
    TRY(consult_profile(&out->region, &url));
    if (!is_made_of(out->region, NAME_CHARACTERS))
        return fail(E_USAGE, "AWS_REGION is %s, not a region such as us-east-1", out->region);

    bool is_amazon = !url;
    if (is_amazon)
        url = aws_service_url("s3", out->region);
    TRY(endpoint_parse(url, "the endpoint (AWS_ENDPOINT_URL)", &out->endpoint));
    return place_bucket(out, is_amazon);
}

void s3_address_release(struct s3_address *address)
{
    free(address->bucket);
    free(address->prefix);
    free(address->region);
    endpoint_release(&address->endpoint);
}
