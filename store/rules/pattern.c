#include "store/rules/pattern.h"

#include <ctype.h>

enum token_kind {
    TOKEN_BYTE, /* one of a set */
    TOKEN_CHARACTER,
    TOKEN_STAR,
};

struct token {
    enum token_kind kind;
    uint8_t set[32];
};

static void token_allow(struct token *token, unsigned first, unsigned last)
{
    for (unsigned byte = first; byte <= last; byte++)
        token->set[byte / 8] |= 1U << byte % 8;
}

static bool token_allows(const struct token *token, uint8_t byte)
{
    return token->set[byte / 8] >> byte % 8 & 1;
}

static bool allow_named_class(struct token *token, struct slice name)
{
    static const struct {
        const char *name;
        int (*holds)(int);
    } classes[] = {
        {"alnum", isalnum}, {"alpha", isalpha}, {"blank", isblank}, {"cntrl", iscntrl},
        {"digit", isdigit}, {"graph", isgraph}, {"lower", islower}, {"print", isprint},
        {"punct", ispunct}, {"space", isspace}, {"upper", isupper}, {"xdigit", isxdigit},
    };

    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        if (slice_compare(name, slice_of_string(classes[i].name)) != 0)
            continue;
        for (int byte = 1; byte < 128; byte++)
            if (classes[i].holds(byte))
                token_allow(token, byte, byte);
        return true;
    }
    return false;
}

/* Takes one byte, or a backslash and the byte after it. Gives 0 at the end of the text. */
static uint8_t take_byte(const char **at)
{
    *at += **at == '\\';
    return **at ? *(*at)++ : 0;
}

/* Reads what follows a `[`, up to and including its `]`. */
static bool parse_set(const char **text, struct token *token)
{
    const char *at = *text;
    bool inverted = *at == '!' || *at == '^';
    uint8_t before = 0; /* what a range could start from */

    at += inverted;
    do {
        const char *end = at[0] == '[' && at[1] == ':' ? strchr(at + 2, ']') : NULL;

        if (end && end > at + 2 && end[-1] == ':') {
            if (!allow_named_class(token, slice_of(at + 2, end - at - 3)))
                return false;
            at = end + 1;
            before = 0;
            continue;
        }
        bool range = before && at[0] == '-' && at[1] != ']';
        at += range;
        uint8_t byte = take_byte(&at);
        if (!byte)
            return false;
        token_allow(token, range ? before : byte, byte);
        before = range ? 0 : byte;
    } while (*at != ']');
    for (size_t i = 0; inverted && i < sizeof(token->set); i++)
        token->set[i] ^= 0xff;
    *text = at + 1;
    return true;
}

static bool parse_wildcard(const char **at, enum dialect dialect, struct token *token)
{
    char first = *(*at)++;

    if (first == '[')
        return parse_set(at, token);
    if (first == '*') {
        token->kind = TOKEN_STAR;
        *at += strspn(*at, "*");
    } else if (dialect == DIALECT_GLOB) {
        token->kind = TOKEN_CHARACTER;
    }
    token_allow(token, 0, 255);
    return true;
}

static size_t separator_size(const char *at)
{
    return at[0] == '\\' && at[1] == '/' ? 2 : at[0] == '/';
}

/* Reads up to the next separator or the end. */
static bool parse_step(const char **at, enum dialect dialect, struct step *step)
{
    const char *start = *at;
    AUTO_BUF literal = {0};

    while (**at && !separator_size(*at)) {
        struct token token = {0};

        if (strchr("*?[", **at)) {
            step->kind = STEP_WILD;
            if (!parse_wildcard(at, dialect, &token))
                return false;
        } else {
            uint8_t byte = take_byte(at);
            if (!byte)
                return false;
            token_allow(&token, byte, byte);
            buf_add(&literal, &byte, 1);
        }
        ARRAY_PUSH(step->tokens, step->token_count, token);
    }
    int size = (int)(*at - start);
    if (step->kind == STEP_WILD) {
        step->text = string_format("%.*s", size, start);
        if (size > 1 && step_matches_any_name(step))
            step->kind = STEP_DEEP;
        return true;
    }
    free(TAKE(step->tokens));
    step->token_count = 0;
    step->text = string_copy(buf_string(&literal));
    return size > 0 && strcmp(step->text, ".") != 0 && strcmp(step->text, "..") != 0;
}

static bool ends_deep(const struct pattern *pattern)
{
    return pattern->count && pattern->steps[pattern->count - 1].kind == STEP_DEEP;
}

static bool add_steps(struct pattern *pattern, const char *at, enum dialect dialect)
{
    for (;; at += separator_size(at)) {
        struct step step = {0};
        bool valid = parse_step(&at, dialect, &step);

        if (!valid || (step.kind == STEP_DEEP && ends_deep(pattern)))
            step_release(&step);
        else
            ARRAY_PUSH(pattern->steps, pattern->count, step);
        if (!valid || !*at)
            return valid;
    }
}

bool pattern_parse(const char *text, enum dialect dialect, struct pattern *out)
{
    *out = (struct pattern){.negated = dialect == DIALECT_IGNORE && text[0] == '!'};
    text += out->negated;

    size_t size = strlen(text);
    out->directories_only = size > 0 && text[size - 1] == '/';
    AUTO_FREE char *body = string_format("%.*s", (int)(size - out->directories_only), text);

    if (dialect == DIALECT_IGNORE && !strchr(body, '/'))
        add_steps(out, "**", dialect);
    if (!add_steps(out, body + (body[0] == '/'), dialect))
        return false;
    return !ends_deep(out) || add_steps(out, "*", dialect);
}

void step_release(struct step *step)
{
    free(step->text);
    free(step->tokens);
    *step = (struct step){0};
}

void pattern_release(struct pattern *pattern)
{
    for (size_t i = 0; i < pattern->count; i++)
        step_release(&pattern->steps[i]);
    free(pattern->steps);
    *pattern = (struct pattern){0};
}

bool step_matches_any_name(const struct step *step)
{
    return step->token_count == 1 && step->tokens[0].kind == TOKEN_STAR;
}

/* A byte that does not start a whole UTF-8 sequence counts as a character. */
static size_t character_size(const uint8_t *at, size_t left)
{
    size_t size = 1 + (at[0] >= 0xc0) + (at[0] >= 0xe0) + (at[0] >= 0xf0);

    for (size_t i = 1; i < size; i++)
        if (i >= left || (at[i] & 0xc0) != 0x80)
            return 1;
    return size;
}

/* Only the latest star is ever widened: whatever an earlier one could take, so can it. */
static bool match_tokens(const struct token *token, const struct token *end, struct slice name)
{
    const struct token *after_star = NULL;
    size_t star_reach = 0;

    for (size_t at = 0; at < name.size;) {
        if (token < end && token->kind == TOKEN_STAR) {
            after_star = ++token;
            star_reach = at;
        } else if (token < end && token_allows(token, name.data[at])) {
            bool whole = token->kind == TOKEN_CHARACTER;
            at += whole ? character_size(name.data + at, name.size - at) : 1;
            token++;
        } else if (after_star) {
            bool whole = after_star < end && after_star->kind == TOKEN_CHARACTER;
            star_reach +=
                whole ? character_size(name.data + star_reach, name.size - star_reach) : 1;
            token = after_star;
            at = star_reach;
        } else {
            return false;
        }
    }
    return token == end || (token + 1 == end && token->kind == TOKEN_STAR);
}

bool step_matches(const struct step *step, struct slice name)
{
    const struct token *end = step->tokens + step->token_count;

    /* Most patterns name an extension, and most names fail on their last byte. */
    if (name.size && !token_allows(end - 1, name.data[name.size - 1]))
        return false;
    return match_tokens(step->tokens, end, name);
}
