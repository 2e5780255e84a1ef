/* One pattern in the wildcard syntax that git uses, cut into steps that each match a name.
 * Globs are translated into this syntax first, so there is one matcher. */
#pragma once

#include "store/base/buf.h"

struct token;

enum step_kind {
    STEP_LITERAL,
    STEP_WILD,
    STEP_DEEP, /* any number of names, also none; never last, and never twice in a row */
};

struct step {
    enum step_kind kind;
    char *text; /* the name itself if literal, else as written */
    struct token *tokens;
    size_t token_count;
};

struct pattern {
    struct step *steps;
    size_t count;
    bool negated;
    bool directories_only;
};

enum dialect {
    DIALECT_GLOB,   /* always anchored; `?` is a UTF-8 character */
    DIALECT_IGNORE, /* anchored by a slash; `?` is a byte; `!` negates */
};

/* False if no path can match: an unclosed bracket, a lone backslash, an empty name, "." or "..".
 * Release the pattern either way. */
bool pattern_parse(const char *text, enum dialect dialect, struct pattern *out);
void pattern_release(struct pattern *pattern);
void step_release(struct step *step);

/* For a wild step. Takes at most the product of the two lengths. */
bool step_matches(const struct step *step, struct slice name);
bool step_matches_any_name(const struct step *step);
