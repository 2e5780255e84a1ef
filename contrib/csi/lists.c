#include "contrib/csi/lists.h"

#include <stdarg.h>
#include <stdio.h>

void strings_add_format(struct strings *list, const char *format, ...)
{
    char text[2 * PATH_MAX];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    strings_add(list, text);
}

bool strings_from_json(struct strings *list, const json_t *array)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *text = json_string_value(json_array_get(array, i));
        if (!text)
            return false;
        strings_add(list, text);
    }
    return json_is_array(array);
}
