/* The lines of a file in gitignore syntax. */
#pragma once

#include "store/base/buf.h"

/* Adds each line that can match something, as git reads it. Lines that git reads otherwise than
 * their author is likely to expect get a warning. */
int ignore_read(struct slice text, const char *origin, struct strings *patterns);
