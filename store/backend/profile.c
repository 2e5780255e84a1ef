#include "store/backend/profile.h"

#include <ctype.h>
#include <strings.h>

#include "store/backend/setting.h"
#include "store/base/file.h"
#include "store/base/text.h"

enum {
    PROFILE_FILE_MAX = 16 << 20
};

static char *locate(const char *variable, const char *name)
{
    AUTO_FREE char *home = setting_get_path("HOME");
    AUTO_FREE char *given = setting_get(variable);

    if (given && home && !strncmp(given, "~/", 2))
        return string_format("%s%s", home, given + 1);
    if (given)
        return setting_get_path(variable);
    return home ? string_format("%s/.aws/%s", home, name) : NULL;
}

void profile_place_init(struct profile_place *place)
{
    place->name = setting_get("AWS_PROFILE");
    place->chosen = place->name;
    if (!place->name)
        place->name = string_copy("default");
    place->config_path = locate("AWS_CONFIG_FILE", "config");
    place->credentials_path = locate("AWS_SHARED_CREDENTIALS_FILE", "credentials");
}

void profile_place_release(struct profile_place *place)
{
    free(place->name);
    free(place->config_path);
    free(place->credentials_path);
}

void profile_release(struct profile *profile)
{
    free(profile->key_id);
    free(profile->secret);
    free(profile->token);
    free(profile->region);
    free(profile->endpoint);
    free(profile->role_arn);
    free(profile->credential_process);
    free(profile->sso);
}

static char **field_named(struct profile *profile, const char *name)
{
    const struct {
        const char *name;
        char **value;
    } fields[] = {
        {"aws_access_key_id", &profile->key_id},
        {"aws_secret_access_key", &profile->secret},
        {"aws_session_token", &profile->token},
        {"region", &profile->region},
        {"endpoint_url", &profile->endpoint},
        {"role_arn", &profile->role_arn},
        {"credential_process", &profile->credential_process},
        {"sso_account_id", &profile->sso},
    };

    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (!strcasecmp(name, fields[i].name))
            return fields[i].value;
    }
    return NULL;
}

/* Trims in place, and drops the quotes around a text. */
static char *tidy(char *text)
{
    struct slice kept = text_trim(slice_of_string(text));
    char *start = text + (kept.data - (const uint8_t *)text);
    bool quoted = kept.size >= 2 && strchr("\"'", *start) && start[kept.size - 1] == *start;

    start[kept.size - quoted] = '\0';
    return start + quoted;
}

static void drop_comment(char *line)
{
    for (char *c = line; *c; c++) {
        if (strchr("#;", *c) && (c == line || isspace((unsigned char)c[-1]))) {
            *c = '\0';
            return;
        }
    }
}

/* The config file writes "[profile name]" where the credentials file writes "[name]". */
static bool is_section_of(char *heading, const char *name)
{
    const size_t word = strlen("profile");

    heading[strcspn(heading, "]")] = '\0';
    heading = tidy(heading + 1);
    if (!strncmp(heading, "profile", word) && isspace((unsigned char)heading[word]))
        heading = tidy(heading + word);
    return !strcmp(heading, name);
}

static void read_lines(char *text, const char *name, struct profile *profile)
{
    size_t nested_beyond = SIZE_MAX; /* "s3 =" opens a block of lines that are indented further */
    bool inside = false;

    for (char *line = strsep(&text, "\r\n"); line; line = strsep(&text, "\r\n")) {
        size_t indent = strspn(line, " \t");
        line = tidy(line);
        drop_comment(line);
        char *equals = strchr(line, '=');
        if (*line == '[') {
            inside = is_section_of(line, name);
            profile->exists |= inside;
            nested_beyond = SIZE_MAX;
        } else if (inside && equals && indent <= nested_beyond) {
            *equals = '\0';
            const char *value = tidy(equals + 1);
            char **field = field_named(profile, tidy(line));
            nested_beyond = *value || field ? SIZE_MAX : indent;
            if (field && *value) {
                free(*field);
                *field = string_copy(value);
            }
        }
    }
}

static int read_file(const char *path, const char *name, struct profile *profile)
{
    AUTO_BUF text = {0};

    /* A home that is closed to us, as after a change of user, counts as one without the file. */
    if (!path || access(path, F_OK) < 0)
        return 0;
    if (file_load(path, PROFILE_FILE_MAX, &text) < 0)
        return -EACCES;
    if (strlen(buf_string(&text)) != text.size)
        return fail(EACCES, "%s is not text: save it as UTF-8", path);
    read_lines((char *)text.data, name, profile);
    return 0;
}

int profile_load(const struct profile_place *place, struct profile *profile)
{
    TRY(read_file(place->config_path, place->name, profile));
    return read_file(place->credentials_path, place->name, profile);
}
