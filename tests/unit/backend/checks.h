/* cmocka, and assertions on results that show the message. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail

#include "store/base/buf.h"

static inline void check(int r)
{
    if (r < 0)
        print_error("%s\n", error_message());
    assert_int_equal(r, 0);
}

static inline void check_refused(int r, int code, const char *words)
{
    if (r != -code || !strstr(error_message(), words))
        print_error("%s\n", error_message());
    assert_int_equal(r, -code);
    assert_non_null(strstr(error_message(), words));
}
