#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail

#include "store/base/pool.h"
#include "store/rules/rules.h"

/* Words that start with + are includes, with - excludes, and any other is an ignore file. */
static struct rules *rules_of(const char *words)
{
    struct rules *rules = rules_new();
    AUTO_FREE char *copy = string_copy(words);
    char *rest = copy;

    for (char *word; (word = strsep(&rest, ";"));) {
        if (word[0] == '+')
            assert_int_equal(rules_include(rules, word + 1), 0);
        else if (word[0] == '-')
            assert_int_equal(rules_exclude(rules, word + 1), 0);
        else
            assert_int_equal(rules_ignore(rules, slice_of_string(word), "ignore"), 0);
    }
    return rules;
}

/* Paths are separated by semicolons, and a directory ends in a slash. */
static void expect_verdict(struct rules *rules, const char *paths, enum verdict verdict)
{
    AUTO_FREE char *copy = string_copy(paths);
    char *rest = copy;

    for (char *path; *paths && (path = strsep(&rest, ";"));)
        if (rules_judge(rules, path, path[strlen(path) - 1] == '/') != verdict)
            assert_string_equal(path, "a path with the expected verdict");
}

static void expect(const char *words, const char *in, const char *leads, const char *out)
{
    OWNED(rules) *typed = rules_of(words);
    OWNED(rules) *stored = NULL;
    AUTO_BUF bytes = {0};

    rules_encode(typed, &bytes);
    assert_int_equal(rules_decode(buf_slice(&bytes), &stored), 0);
    for (int i = 0; i < 2; i++) {
        expect_verdict(i ? stored : typed, in, VERDICT_IN);
        expect_verdict(i ? stored : typed, leads, VERDICT_LEADS);
        expect_verdict(i ? stored : typed, out, VERDICT_OUT);
    }
}

static const struct scope *scope_at(struct rules *rules, const char *path)
{
    const struct scope *scope = rules_root(rules);
    AUTO_FREE char *copy = string_copy(path);
    char *rest = copy;

    for (char *name; (name = strsep(&rest, "/"));)
        scope_step(scope, name, true, &scope);
    return scope;
}

static void globs_are_anchored_and_cover_directories(void **state)
{
    expect("", "a;a/b/;.env", "", "");
    expect("-*.log", "d/a.log;log", "", "a.log;.log;a.log/inside");
    expect("+src/**", "src;src/;src/a/.b", "", "srcs;a/;a/src/b");
    expect("+a/*/c", "a/b/c;a/.b/c/d", "a/;a/b/", "a;a/b;a/b/d/;a/b/b/c");
    expect("+a/**/c", "a/c;a/b/b/c", "a/;a/b/", "c;a/b/d");
    expect("+**/*.js", "a.js;a/b/c.js;a.js/x", "a/;a/b/", "a/b.ts");
    expect("+?.txt;+*??x", "a.txt;é.txt;\xff.txt;€€x", "", ".txt;ab.txt;€x");
}

static void exclude_always_wins(void **state)
{
    expect("+src;-src", "", "", "src;src/;src/a;b");
    expect("+src/keep;-src/*", "", "", "src/;src/keep");
    expect("-**", "", "", "a;a/;a/b");
    expect("-a.log;*.log\n!a.log\n!b.log", "b.log", "", "a.log;c.log");
    expect("*.log;!a.log", "b", "", "a.log");
    expect("+src;!docs", "src/a", "", "docs");
}

static void globs_read_as_people_type_them(void **state)
{
    const char *spellings[] = {"+./src/a", "+/src/a",     "+src/a/",     "+src//a/./",
                               "+src\\a",  "+ src/a\r\n", "+src\\a\\**", "+\xef\xbb\xbfsrc/a"};

    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        expect(spellings[i], "src/a;src/a/b", "src/", "src/b;a");
    expect("+build*/", "builds/;builds/a", "", "build.gradle");
    expect("+.", "a;a/b", "", "");
    expect("-**/build/", "build;a/build", "", "build/;a/build/b");
    expect("+app/[id]/**;+[...all].ts", "app/[id]/a;[...all].ts", "app/", "app/i/a;a.ts");
    expect("+a\\[1\\];+\\!b;+\\{c,d\\};+{{e}};+(f)", "a[1];!b;{c,d};{{e}};(f)", "", "a1;c");
}

static void unsupported_globs_are_refused(void **state)
{
    const char *globs[] = {"",     " ",     "!a",   "*.{js,ts}", "{1..3}", "*.[ch]",   "[Mm]ake",
                           "../a", "**.js", "a\nb", "@(a|b)",    "a/!(b)", "[0-9].txt"};
    OWNED(rules) *rules = rules_new();

    for (size_t i = 0; i < COUNT_OF(globs); i++) {
        assert_int_equal(rules_include(rules, globs[i]), -E_USAGE);
        assert_int_equal(rules_exclude(rules, globs[i]), -E_USAGE);
    }
    assert_int_equal(rules_exclude(rules, "/"), -E_USAGE);
    assert_true(rules_empty(rules));
}

static void ignore_files_read_as_in_git(void **state)
{
    expect("*.o\n/top\na/b\nout/", "x/top;x/a/b;out", "", "x/y.o;top;a/b/c;x/out/;out/f");
    expect("d/**", "d/;d", "", "d/a;d/a/b");
    expect("d/\n!d/keep", "", "", "d/keep");
    expect("d/*\n!d/keep", "d/;d/keep;d/keep/a", "", "d/other");
    expect("*\n!*/\n!*.c", "a/;a/b.c", "", "a/b.h");
    expect("!a\na\nb\n!b", "b", "", "a");
    expect("#a\n\\#b\n\\!c\nd  \ne\\ ", "#a;d ;e", "", "#b;!c;d;e ");
    expect("[a-c]x\n[!a-y]y\n[[:digit:]]z\n[]]", "dx;by;az", "", "bx;zy;7z;]");
    expect("a[\nb\\\n./c\n[[:nope:]]", "a[;b;b\\;c;n", "", "");
    expect("?", "é", "", "e");
}

static void ignore_files_read_however_they_were_saved(void **state)
{
    OWNED(rules) *rules = rules_new();

    expect("\xef\xbb\xbfone\r\n\r\ntwo \r\nthree", "four", "", "one;two;three");
    expect("one\rtwo\r", "four", "", "one;two");
    assert_int_equal(rules_ignore(rules, slice_of("\xff\xfex\0", 4), "utf-16"), -E_USAGE);
}

static void directories_treated_alike_share_a_scope(void **state)
{
    const char *floating[] = {"-**/node_modules/**", "*.log\n!keep.log", "+**/*.js"};

    for (size_t i = 0; i < COUNT_OF(floating); i++) {
        OWNED(rules) *rules = rules_of(floating[i]);

        assert_ptr_equal(scope_at(rules, "a/b/c"), rules_root(rules));
    }
    OWNED(rules) *rules = rules_of("+src;+docs;+lib/*;-docs/drafts/*;/top\n!src/a/b");
    assert_true(scope_all_in(scope_at(rules, "src")));
    assert_ptr_equal(scope_at(rules, "src"), scope_at(rules, "lib"));
    assert_ptr_equal(scope_at(rules, "src"), scope_at(rules, "docs/a"));
    assert_false(scope_all_in(scope_at(rules, "docs")));
    assert_false(scope_all_out(scope_at(rules, "docs")));
    assert_true(scope_all_out(scope_at(rules, "docs/drafts")));
    assert_true(scope_all_out(scope_at(rules, "other")));
}

static void the_same_rules_encode_alike(void **state)
{
    OWNED(rules) *one = rules_of("+b;+a/**;-c;x\n#note;y");
    OWNED(rules) *other = rules_of("y;-./c;+a;+b/;+b;x\r\n;y");
    SCOPED(strings_release) struct strings lines = {0};
    AUTO_BUF a = {0};
    AUTO_BUF b = {0};

    rules_encode(one, &a);
    rules_encode(other, &b);
    assert_int_equal(slice_compare(buf_slice(&a), buf_slice(&b)), 0);
    rules_describe(other, &lines);
    assert_int_equal(lines.count, 5);
    assert_string_equal(lines.items[2], "exclude c");
    for (size_t size = 1; size < a.size; size++) {
        struct rules *cut = NULL;

        assert_int_equal(rules_decode(slice_of(a.data, size), &cut), -E_DAMAGED);
    }
}

/* A matcher that backtracks would not finish. */
static void many_wildcards_stay_cheap(void **state)
{
    AUTO_BUF stars = {0};
    AUTO_BUF deep = {0};
    AUTO_BUF name = {0};
    AUTO_BUF path = {0};

    for (int i = 0; i < 60; i++) {
        buf_printf(&stars, "*a");
        buf_printf(&deep, "**/a/");
        buf_printf(&name, "aaaa");
        buf_printf(&path, "a/a/a/");
    }
    buf_printf(&stars, "b*");
    buf_printf(&deep, "b");
    expect(buf_string(&stars), buf_string(&name), "", "");
    expect(buf_string(&deep), buf_string(&path), "", "");
    buf_printf(&path, "b");
    expect(buf_string(&deep), "", "", buf_string(&path));
}

static void oversized_rules_are_refused(void **state)
{
    OWNED(rules) *rules = rules_new();
    AUTO_BUF text = {0};

    memset(buf_extend(&text, 5000), 'a', 5000);
    assert_int_equal(rules_include(rules, buf_string(&text)), -E_USAGE);
    buf_truncate(&text, 0);
    for (int i = 0; i < 30000; i++)
        buf_printf(&text, "name-%05d\n", i);
    assert_int_equal(rules_ignore(rules, buf_slice(&text), "big"), -E_USAGE);
    assert_true(rules_empty(rules));
}

/* Each "a" in the last 200 names is remembered, so nearly every directory has a scope of its own.
 */
static int wander(void *rules)
{
    const struct scope *scope = rules_root(rules);
    unsigned seed = 1;

    for (int i = 0; i < 25000; i++) {
        if (scope_step(scope, rand_r(&seed) % 2 ? "a" : "b", true, &scope) != VERDICT_IN ||
            scope_step(scope, ".env", false, NULL) != VERDICT_OUT)
            return -EINVAL;
    }
    return 0;
}

static void past_the_bound_on_scopes_no_file_is_dropped(void **state)
{
    AUTO_BUF words = {0};

    buf_printf(&words, "-**/.env;-**/a/");
    for (int i = 0; i < 200; i++)
        buf_printf(&words, "*/");
    buf_printf(&words, "never");
    OWNED(rules) *rules = rules_of(buf_string(&words));
    OWNED(pool) *pool = pool_new(2);
    pool_submit(pool, wander, rules);
    pool_submit(pool, wander, rules);
    assert_int_equal(pool_wait(pool, 0), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(globs_are_anchored_and_cover_directories),
        cmocka_unit_test(exclude_always_wins),
        cmocka_unit_test(globs_read_as_people_type_them),
        cmocka_unit_test(unsupported_globs_are_refused),
        cmocka_unit_test(ignore_files_read_as_in_git),
        cmocka_unit_test(ignore_files_read_however_they_were_saved),
        cmocka_unit_test(directories_treated_alike_share_a_scope),
        cmocka_unit_test(the_same_rules_encode_alike),
        cmocka_unit_test(many_wildcards_stay_cheap),
        cmocka_unit_test(oversized_rules_are_refused),
        cmocka_unit_test(past_the_bound_on_scopes_no_file_is_dropped),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
