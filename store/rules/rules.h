/* Which paths are in scope: include and exclude globs, and ignore files.
 *
 * Paths are matched a name at a time. A scope stands for everything the rules can still say about
 * the paths below one directory. Scopes are shared, so two directories whose contents the rules
 * treat alike have the same pointer. Add every pattern before taking the first scope; from then
 * on any thread may match. A bad pattern is -E_USAGE. */
#pragma once

#include "store/base/buf.h"

struct rules;
struct scope; /* lives as long as its rules */

enum verdict {
    VERDICT_OUT,   /* out of scope, with everything below it */
    VERDICT_LEADS, /* a directory that is not itself included, but something below it may be */
    VERDICT_IN,
};

struct rules *rules_new(void); /* includes everything */
void rules_free(struct rules *rules);
DEFINE_OWNED(rules);

int rules_include(struct rules *rules, const char *glob);
int rules_exclude(struct rules *rules, const char *glob);
/* Adds the text of a file in gitignore syntax; origin names it in messages. */
int rules_ignore(struct rules *rules, struct slice text, const char *origin);
bool rules_empty(const struct rules *rules);

/* The stored form: no bytes for no rules, and equal bytes for the same rules however ordered,
 * where order has no meaning. */
void rules_encode(const struct rules *rules, struct buf *out);
int rules_decode(struct slice bytes, struct rules **out);
/* Adds a line a pattern, for people: "include src/...", "exclude *.log", "ignore !keep". */
void rules_describe(const struct rules *rules, struct strings *lines);

const struct scope *rules_root(struct rules *rules);
/* Judges a name in a directory. For a directory, `below` (may be NULL) gets its scope. */
enum verdict scope_step(const struct scope *scope, const char *name, bool is_directory,
                        const struct scope **below);
bool scope_all_in(const struct scope *scope);  /* nothing below can be out */
bool scope_all_out(const struct scope *scope); /* nothing below can be in */
/* Judges a whole path of the form "a/b/c". */
enum verdict rules_judge(struct rules *rules, const char *path, bool is_directory);
