#include "store/rules/rules.h"

#include <stdatomic.h>

#include "store/format/record.h"
#include "store/rules/glob.h"
#include "store/rules/ignore.h"
#include "store/rules/scope.h"

enum {
    PATTERN_SIZE_MAX = 4096,
    TOTAL_SIZE_MAX = 250 << 10, /* so that the stored form fits in 256 KiB */
    IGNORE_FILES_MAX = 64,
};

/* Whatever has no order of its own (globs, and whole ignore files) is kept sorted and unique. */
struct rules {
    struct strings lists[LIST_FIRST_IGNORE + IGNORE_FILES_MAX];
    size_t list_count;
    size_t total_size;
    _Atomic(struct scopes *) scopes; /* made on first use */
};

struct rules *rules_new(void)
{
    struct rules *rules = memory_new(sizeof(*rules));

    rules->list_count = LIST_FIRST_IGNORE;
    return rules;
}

void rules_free(struct rules *rules)
{
    if (!rules)
        return;
    for (size_t i = 0; i < rules->list_count; i++)
        strings_release(&rules->lists[i]);
    scopes_free(rules->scopes);
    free(rules);
}

/* Counts a pattern against the limits. */
static int charge(size_t *total_size, size_t size)
{
    if (size > PATTERN_SIZE_MAX)
        return fail(E_USAGE, "a pattern may have at most %d bytes", PATTERN_SIZE_MAX);
    if (*total_size + size + 1 > TOTAL_SIZE_MAX)
        return fail(E_USAGE, "all patterns together may have at most %d KiB", TOTAL_SIZE_MAX >> 10);
    *total_size += size + 1;
    return 0;
}

static int insert_glob(struct rules *rules, unsigned which, const char *typed)
{
    struct strings *list = &rules->lists[which];
    AUTO_BUF glob = {0};
    size_t at = list->count;

    TRY(glob_normalize(typed, which == LIST_EXCLUDE, &glob));
    while (at > 0 && strcmp(list->items[at - 1], buf_string(&glob)) > 0)
        at--;
    if (at > 0 && strcmp(list->items[at - 1], buf_string(&glob)) == 0)
        return 0;
    TRY(charge(&rules->total_size, glob.size));
    strings_add(list, buf_string(&glob));
    char *added = list->items[list->count - 1];
    memmove(list->items + at + 1, list->items + at, (list->count - 1 - at) * sizeof(added));
    list->items[at] = added;
    return 0;
}

static int add_glob(struct rules *rules, unsigned which, const char *typed)
{
    int r = insert_glob(rules, which, typed);

    return r < 0 ? fail_within(r, "pattern \"%.200s\"", typed) : 0;
}

int rules_include(struct rules *rules, const char *glob)
{
    return add_glob(rules, LIST_INCLUDE, glob);
}

int rules_exclude(struct rules *rules, const char *glob)
{
    return add_glob(rules, LIST_EXCLUDE, glob);
}

static int compare_lists(const struct strings *a, const struct strings *b)
{
    for (size_t i = 0; i < a->count && i < b->count; i++) {
        int order = strcmp(a->items[i], b->items[i]);
        if (order)
            return order;
    }
    return (a->count > b->count) - (a->count < b->count);
}

/* Takes the patterns if it keeps them. */
static int insert_ignore_file(struct rules *rules, struct strings *patterns)
{
    struct strings *lists = rules->lists;
    size_t total_size = rules->total_size;
    size_t at = rules->list_count;

    while (at > LIST_FIRST_IGNORE && compare_lists(&lists[at - 1], patterns) > 0)
        at--;
    if (!patterns->count || (at > LIST_FIRST_IGNORE && !compare_lists(&lists[at - 1], patterns)))
        return 0;
    if (rules->list_count == COUNT_OF(rules->lists))
        return fail(E_USAGE, "there may be at most %d ignore files", IGNORE_FILES_MAX);
    for (size_t i = 0; i < patterns->count; i++)
        TRY(charge(&total_size, strlen(patterns->items[i])));
    memmove(lists + at + 1, lists + at, (rules->list_count++ - at) * sizeof(*lists));
    lists[at] = *patterns;
    *patterns = (struct strings){0};
    rules->total_size = total_size;
    return 0;
}

int rules_ignore(struct rules *rules, struct slice text, const char *origin)
{
    SCOPED(strings_release) struct strings patterns = {0};

    TRY(ignore_read(text, origin, &patterns));
    int r = insert_ignore_file(rules, &patterns);
    return r < 0 ? fail_within(r, "%s", origin) : 0;
}

bool rules_empty(const struct rules *rules)
{
    return rules->total_size == 0;
}

void rules_encode(const struct rules *rules, struct buf *out)
{
    if (rules_empty(rules))
        return;
    buf_add_uint(out, rules->list_count);
    for (size_t i = 0; i < rules->list_count; i++) {
        buf_add_uint(out, rules->lists[i].count);
        for (size_t j = 0; j < rules->lists[i].count; j++)
            buf_add_slice(out, slice_of_string(rules->lists[i].items[j]));
    }
    record_add_tail(out);
}

static void decode_list(struct cursor *cursor, struct rules *rules, struct strings *list)
{
    for (uint64_t left = cursor_uint(cursor); left > 0 && !cursor->bad; left--) {
        AUTO_BUF text = {0};

        buf_set(&text, cursor_slice(cursor));
        cursor->bad |= !text.size || strlen(buf_string(&text)) != text.size ||
                       charge(&rules->total_size, text.size) < 0;
        strings_add(list, buf_string(&text));
    }
}

int rules_decode(struct slice bytes, struct rules **out)
{
    OWNED(rules) *rules = rules_new();
    struct cursor cursor = cursor_of(bytes);

    if (bytes.size) {
        rules->list_count = cursor_uint_max(&cursor, COUNT_OF(rules->lists));
        cursor.bad |= rules->list_count < LIST_FIRST_IGNORE;
        for (size_t i = 0; i < rules->list_count; i++)
            decode_list(&cursor, rules, &rules->lists[i]);
        TRY(record_read_end(&cursor, "a set of rules"));
    }
    *out = TAKE(rules);
    return 0;
}

void rules_describe(const struct rules *rules, struct strings *lines)
{
    static const char *const verbs[] = {"include", "exclude", "ignore"};

    for (size_t i = 0; i < rules->list_count; i++) {
        for (size_t j = 0; j < rules->lists[i].count; j++) {
            AUTO_FREE char *line =
                string_format("%s %s", verbs[MIN(i, LIST_FIRST_IGNORE)], rules->lists[i].items[j]);

            strings_add(lines, line);
        }
    }
}

const struct scope *rules_root(struct rules *rules)
{
    if (!rules->scopes) {
        struct scopes *made = scopes_new(rules->lists, rules->list_count);
        struct scopes *none = NULL;

        if (!atomic_compare_exchange_strong(&rules->scopes, &none, made))
            scopes_free(made);
    }
    return scopes_root(rules->scopes);
}

enum verdict rules_judge(struct rules *rules, const char *path, bool is_directory)
{
    AUTO_FREE char *copy = string_copy(path);
    const struct scope *scope = rules_root(rules);
    enum verdict verdict = rules->lists[LIST_INCLUDE].count ? VERDICT_LEADS : VERDICT_IN;
    char *rest = NULL;

    for (char *name = strtok_r(copy, "/", &rest), *next; name; name = next) {
        next = strtok_r(NULL, "/", &rest);
        verdict = scope_step(scope, name, next || is_directory, &scope);
    }
    return verdict;
}
