/* The form of `diff` that compares two versions. */
#pragma once

#include "tools/cli/args.h"

/* The operands are VOLUME REV [REV]; the second revision defaults to what the options name. */
int diff_of_versions(struct args *args);
