/* Globs as people type them. */
#pragma once

#include "store/base/buf.h"

/* Rewrites a glob into the one spelling that is stored and that pattern_parse reads. Syntax that
 * means something in other tools and nothing here is -E_USAGE, never a literal that matches no
 * file. A slash at the end limits an exclude to directories; an include ignores it. */
int glob_normalize(const char *typed, bool exclude, struct buf *out);
