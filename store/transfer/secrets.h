/* Files that usually hold secrets, known by name alone. */
#pragma once

#include "store/rules/rules.h"

/* Gives rules that leave them out. */
int secrets_rules(struct rules **out);
