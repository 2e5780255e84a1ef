#include "store/backend/instant.h"

#include <ctype.h>
#include <time.h>

bool instant_parse(const char *text, int64_t *ms)
{
    struct tm parts = {0};
    struct tm zone = {0};
    const char *rest = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &parts) : NULL;
    int fraction = 0;

    if (!rest)
        return false;
    if (*rest == '.') {
        for (int worth = 100; isdigit((unsigned char)*++rest); worth /= 10)
            fraction += (*rest - '0') * worth;
    }
    rest = strptime(rest, "%z", &zone);
    if (!rest || *rest)
        return false;
    *ms = ((int64_t)timegm(&parts) - zone.tm_gmtoff) * 1000 + fraction;
    return true;
}
