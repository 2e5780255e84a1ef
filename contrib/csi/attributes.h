/* A pod's volume attributes, which whoever may create a pod has written. They choose one volume in
 * the pod's namespace and a few mount options from a fixed list. Everything else is refused. */
#pragma once

#include "contrib/csi/csi.pb-c.h"
#include "store/base/buf.h"

#define READ_ONLY_OPTION "--read-only"

/* Whether text is safe as one part of a path or a URL: 1 to 128 letters, digits and . _ - @ that
 * start with a letter or digit. */
bool is_plain_name(struct slice text);

/* Gives "<namespace>/<volume>", and adds options: READ_ONLY_OPTION first if it applies, and the
 * rest in the form --name=value. A bad attribute is -E_USAGE. */
int attributes_read(Csi__V1__Pair *const *pairs, size_t count, bool read_only, char **name,
                    struct strings *options);
