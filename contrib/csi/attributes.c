#include "contrib/csi/attributes.h"

#include <ctype.h>

#include "contrib/csi/lists.h"
#include "store/base/units.h"

#define KUBELET_KEYS "csi.storage.k8s.io/"
#define NAMESPACE_KEY KUBELET_KEYS "pod.namespace"
#define VOLUME_KEY "volume"

enum {
    NAME_SIZE_MAX = 128,
    PAIRS_MAX = 64,
    VALUE_SIZE_MAX = 4096,
    COMMIT_INTERVAL_MIN_MS = 1000,
    LOCK_WAIT_MAX_MS = 10 * 60 * 1000,
};

bool is_plain_name(struct slice text)
{
    if (text.size == 0 || text.size > NAME_SIZE_MAX || !isalnum(text.data[0]))
        return false;
    for (size_t i = 0; i < text.size; i++)
        if (!isalnum(text.data[i]) && !(text.data[i] && strchr("._-@", text.data[i])))
            return false;
    return true;
}

static int check_name(struct slice value)
{
    if (!is_plain_name(value))
        return fail(E_USAGE,
                    "use 1 to %d letters, digits and . _ - @, starting with a letter or digit",
                    NAME_SIZE_MAX);
    return 0;
}

static int check_revision(const char *value)
{
    return check_name(slice_of_string(value));
}

static int check_commit_interval(const char *value)
{
    int64_t ms;

    TRY(units_parse_duration(value, &ms));
    if (ms < COMMIT_INTERVAL_MIN_MS)
        return fail(E_USAGE, "the least is %s", units_duration(COMMIT_INTERVAL_MIN_MS).text);
    return 0;
}

static int check_lock_wait(const char *value)
{
    int64_t ms;

    TRY(units_parse_duration(value, &ms));
    if (ms > LOCK_WAIT_MAX_MS)
        return fail(E_USAGE, "the most is %s", units_duration(LOCK_WAIT_MAX_MS).text);
    return 0;
}

static int check_owner(const char *value)
{
    size_t user = strspn(value, "0123456789");
    size_t group = value[user] == ':' ? strspn(value + user + 1, "0123456789") : 0;

    if (!user || !group || value[user + 1 + group])
        return fail(E_USAGE, "use numbers, as in 1000:1000");
    return 0;
}

/* No option here takes a path on the node, and none sets a limit that is the operator's. */
static const struct attribute {
    const char *key;
    const char *option;
    /* NULL for patterns inside the volume, one a line, which the program checks. */
    int (*check)(const char *value);
    bool for_writing; /* dropped from a read-only mount */
} attributes[] = {
    {"accept", "--accept", NULL, true},
    {"at", "--at", check_revision, false},
    {"branch", "--branch", check_revision, false},
    {"commitInterval", "--commit-interval", check_commit_interval, true},
    {"exclude", "--exclude", NULL, false},
    {"include", "--include", NULL, false},
    {"lockWait", "--lock-wait", check_lock_wait, true},
    {"newExpire", "--new-expire", NULL, true},
    {"newFolders", "--new-folder", NULL, true},
    {"owner", "--owner", check_owner, false},
};

static struct slice slice_of_field(ProtobufCBinaryData field)
{
    return slice_of(field.len ? field.data : (const uint8_t *)"", field.len);
}

static bool has_key(const Csi__V1__Pair *pair, const char *key)
{
    return slice_compare(slice_of_field(pair->key), slice_of_string(key)) == 0;
}

static const Csi__V1__Pair *find_pair(Csi__V1__Pair *const *pairs, size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++)
        if (has_key(pairs[i], key))
            return pairs[i];
    return NULL;
}

static int check_key(Csi__V1__Pair *const *pairs, size_t index)
{
    struct slice key = slice_of_field(pairs[index]->key);
    AUTO_BUF shown = {0};
    AUTO_BUF known = {0};

    text_add_printable(&shown, slice_of(key.data, MIN(key.size, NAME_SIZE_MAX)));
    if (find_pair(pairs, index, buf_string(&shown)))
        return fail(E_USAGE, "the attribute %s is given twice", buf_string(&shown));
    if (has_key(pairs[index], VOLUME_KEY) ||
        strncmp(buf_string(&shown), KUBELET_KEYS, strlen(KUBELET_KEYS)) == 0)
        return 0;
    for (size_t i = 0; i < COUNT_OF(attributes); i++) {
        if (has_key(pairs[index], attributes[i].key))
            return 0;
        buf_printf(&known, ", %s", attributes[i].key);
    }
    return fail(E_USAGE, "there is no attribute \"%s\"; a pod may set " VOLUME_KEY "%s",
                buf_string(&shown), buf_string(&known));
}

static int add_option(const struct attribute *attribute, struct slice line, struct strings *options)
{
    AUTO_FREE char *value = string_format("%.*s", (int)line.size, (const char *)line.data);

    for (size_t i = 0; i < line.size; i++)
        if (iscntrl(line.data[i]))
            return fail(E_USAGE, "it holds a control character");
    if (attribute->check)
        TRY(attribute->check(value));
    strings_add_format(options, "%s=%s", attribute->option, value);
    return 0;
}

static int add_options(const struct attribute *attribute, struct slice value,
                       struct strings *options)
{
    if (value.size > VALUE_SIZE_MAX)
        return fail(E_USAGE, "it is longer than the limit of %d bytes", VALUE_SIZE_MAX);
    if (!text_is_utf8(value))
        return fail(E_USAGE, "it is not UTF-8");
    if (attribute->check)
        return add_option(attribute, text_trim(value), options);
    for (size_t start = 0; start < value.size;) {
        const uint8_t *end = memchr(value.data + start, '\n', value.size - start);
        size_t size = end ? (size_t)(end - value.data) - start : value.size - start;
        struct slice line = text_trim(slice_of(value.data + start, size));
        if (line.size)
            TRY(add_option(attribute, line, options));
        start += size + 1;
    }
    return 0;
}

/* Names are never trimmed: "a" and "a " may be two users. */
static int read_name(Csi__V1__Pair *const *pairs, size_t count, char **name)
{
    const Csi__V1__Pair *space = find_pair(pairs, count, NAMESPACE_KEY);
    const Csi__V1__Pair *volume = find_pair(pairs, count, VOLUME_KEY);

    if (!space || !is_plain_name(slice_of_field(space->value)))
        return fail(E_USAGE, "the kubelet sent no valid " NAMESPACE_KEY
                             "; the CSIDriver object must have podInfoOnMount: true");
    if (!volume)
        return fail(E_USAGE, "the attribute " VOLUME_KEY " is missing");
    if (check_name(slice_of_field(volume->value)) < 0)
        return fail_within(-E_USAGE, "bad attribute " VOLUME_KEY);
    *name = string_format("%.*s/%.*s", (int)space->value.len, (const char *)space->value.data,
                          (int)volume->value.len, (const char *)volume->value.data);
    return 0;
}

int attributes_read(Csi__V1__Pair *const *pairs, size_t count, bool read_only, char **name,
                    struct strings *options)
{
    if (count > PAIRS_MAX)
        return fail(E_USAGE, "there are more than %d attributes", PAIRS_MAX);
    for (size_t i = 0; i < count; i++)
        TRY(check_key(pairs, i));
    if (read_only)
        strings_add(options, READ_ONLY_OPTION);
    for (size_t i = 0; i < COUNT_OF(attributes); i++) {
        const struct attribute *attribute = &attributes[i];
        const Csi__V1__Pair *pair = find_pair(pairs, count, attribute->key);
        if (!pair || (read_only && attribute->for_writing))
            continue;
        if (add_options(attribute, slice_of_field(pair->value), options) < 0)
            return fail_within(-E_USAGE, "bad attribute %s", attribute->key);
    }
    return read_name(pairs, count, name);
}
