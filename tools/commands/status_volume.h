/* The form of `status` that takes a volume. */
#pragma once

#include "tools/cli/args.h"

int status_of_volume(struct args *args);
