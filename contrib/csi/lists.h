/* Lists of arguments, in code and as JSON. */
#pragma once

#include "store/base/text.h"

#define AUTO_STRINGS SCOPED(strings_release) struct strings

void strings_add_format(struct strings *list, const char *format, ...) PRINTF_LIKE(2, 3);
/* Adds to the list, and returns false unless it was given an array of strings. */
bool strings_from_json(struct strings *list, const json_t *array);
