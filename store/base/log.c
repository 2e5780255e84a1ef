#include "store/base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#include "store/base/clock.h"
#include "store/base/text.h"
#include "store/base/units.h"

static enum log_level most_level = LOG_LEVEL_WARNING;
static bool as_json;

void log_configure(enum log_level most, bool json)
{
    most_level = most;
    as_json = json;
}

/* A terminal needs no time on its lines, and a journal adds its own. */
static bool logs_to_file(void)
{
    struct stat status;

    return fstat(STDERR_FILENO, &status) == 0 && S_ISREG(status.st_mode);
}

void log_write(enum log_level level, const char *format, ...)
{
    static const char *const names[] = {"error", "warning", "info", "debug"};
    char message[2 * ERROR_MAX];
    AUTO_BUF line = {0};
    va_list args;

    if (level > most_level)
        return;
    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);
    if (as_json) {
        AUTO_JSON *event = json_pack("{ss ss so}", "time", units_instant(clock_wall_ms()).text,
                                     "level", names[level], "message", text_json(message));
        AUTO_FREE char *text = json_dumps(event, JSON_COMPACT | JSON_ENSURE_ASCII);
        buf_printf(&line, "%s", text ? text : "{}");
    } else {
        if (logs_to_file())
            buf_printf(&line, "%s ", units_instant(clock_wall_ms()).text);
        buf_printf(&line, "berthfs: %s: ", names[level]);
        text_add_printable(&line, slice_of_string(message));
    }
    fprintf(stderr, "%s\n", buf_string(&line));
}
