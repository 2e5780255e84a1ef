#include "tools/cli/owner.h"

#include <ctype.h>
#include <stdbool.h>

#include "store/base/memory.h"

/* Reads one id, followed by `end`. The highest stands for "no change" to the kernel. */
static bool parse_id(const char **text, char end, uint32_t *id)
{
    char *after;
    unsigned long long number = strtoull(*text, &after, 10);

    if (!isdigit((unsigned char)**text) || *after != end || number >= UINT32_MAX)
        return false;
    *id = number;
    *text = after + 1;
    return true;
}

int owner_parse(const char *text, uint32_t *uid, uint32_t *gid)
{
    const char *rest = text;

    if (!parse_id(&rest, ':', uid) || !parse_id(&rest, '\0', gid))
        return fail(E_USAGE, "--owner: '%s' is not two numbers like 1000:1000", text);
    return 0;
}
