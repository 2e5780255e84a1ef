#include "store/base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "store/base/buf.h"

struct unit {
    const char *spellings; /* each between spaces; the first is the one printed */
    int64_t worth;
};

static const struct unit sizes[] = {{" PiB p pb pi ", 1LL << 50},
                                    {" TiB t tb ti ", 1LL << 40},
                                    {" GiB g gb gi ", 1 << 30},
                                    {" MiB m mb mi ", 1 << 20},
                                    {" KiB k kb ki ", 1 << 10},
                                    {" B byte bytes  ", 1},
                                    {NULL, 0}};

static const struct unit durations[] = {{" w week weeks ", 604800000},
                                        {" d day days ", 86400000},
                                        {" h hr hour hours ", 3600000},
                                        {" m min mins minute minutes ", 60000},
                                        {" s sec secs second seconds  ", 1000},
                                        {" ms ", 1},
                                        {NULL, 0}};

/* Adds one number with its unit to total, and moves text past it. */
static bool parse_term(const char **text, const struct unit *units, long double *total)
{
    const char *at = *text + strspn(*text, " \t");
    size_t digits = strspn(at, "0123456789.");
    char *end;
    char word[16];
    long double number = strtold(at, &end);

    if (!digits || end != at + digits)
        return false;
    at = end + strspn(end, " \t");
    int letters = 0;
    while (letters < 12 && isalpha((unsigned char)at[letters]))
        letters++;
    snprintf(word, sizeof(word), " %.*s ", letters, at);
    *text = at + letters + strspn(at + letters, " \t\r\n");
    if (!letters && (**text || *total > 0))
        return false;
    for (; units->spellings; units++) {
        if (strcasestr(units->spellings, word)) {
            *total += number * (long double)units->worth;
            return *total < (long double)(1LL << 62);
        }
    }
    return false;
}

int units_parse_size(const char *text, uint64_t *bytes)
{
    const char *rest = text;
    long double total = 0;

    if (!parse_term(&rest, sizes, &total) || *rest)
        return fail(E_USAGE, "'%s' is not a size; write it like 512MiB or 10G", text);
    *bytes = (uint64_t)(total + 0.5L);
    return 0;
}

int units_parse_duration(const char *text, int64_t *ms)
{
    const char *rest = text;
    long double total = 0;

    /* A minute where a month was meant would expire files at once. */
    for (const char *at = text; *at; at++)
        if (*at == 'M' && !isalpha((unsigned char)at[1]))
            return fail(E_USAGE, "'%s' could mean months or minutes; write it like 30d or 5m",
                        text);
    do {
        if (!parse_term(&rest, durations, &total))
            return fail(E_USAGE, "'%s' is not a length of time; write it like 90s or 30d", text);
    } while (*rest);
    *ms = (int64_t)(total + 0.5L);
    return 0;
}

int units_parse_age(const char *text, int64_t *ms)
{
    TRY(units_parse_duration(text, ms));
    for (const char *at = text; *at; at++)
        if (isalpha((unsigned char)*at))
            return 0;
    return *ms ? fail(E_USAGE, "'%s' could mean days or seconds; write it like 30d or 30s", text)
               : 0;
}

static int name_length(const struct unit *unit)
{
    return (int)strcspn(unit->spellings + 1, " ");
}

struct units_text units_size(uint64_t bytes)
{
    struct units_text out;
    const struct unit *unit = sizes;

    while (unit->worth > 1 && bytes < (uint64_t)unit->worth)
        unit++;
    snprintf(out.text, sizeof(out.text), "%.*f %.*s", unit->worth > 1,
             (double)bytes / (double)unit->worth, name_length(unit), unit->spellings + 1);
    return out;
}

struct units_text units_duration(int64_t ms)
{
    struct units_text out = {"0s"};
    size_t used = 0;

    /* From days down: thirty days is not read as four weeks and two days. */
    for (const struct unit *unit = durations + 1; unit->spellings; unit++) {
        if (ms < unit->worth)
            continue;
        used += snprintf(out.text + used, sizeof(out.text) - used, "%" PRId64 "%.*s",
                         ms / unit->worth, name_length(unit), unit->spellings + 1);
        ms %= unit->worth;
    }
    return out;
}

struct units_text units_instant(int64_t ms)
{
    struct units_text out = {"?"};
    time_t seconds = ms / 1000;
    struct tm parts;

    if (gmtime_r(&seconds, &parts))
        strftime(out.text, sizeof(out.text), "%Y-%m-%dT%H:%M:%SZ", &parts);
    return out;
}
