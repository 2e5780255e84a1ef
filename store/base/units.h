/* Sizes and times as people type and read them. A bad one is -E_USAGE. */
#pragma once

#include <stdint.h>

/* "512", "10G", "1.5 GiB", "64kb". K, M, G, T and P are powers of 1024 however they are spelled. */
int units_parse_size(const char *text, uint64_t *bytes);
/* "90s", "500ms", "1h30m", "30 days", "2w". A bare number is seconds; "1M" is refused. */
int units_parse_duration(const char *text, int64_t *ms);
/* The same for an age past which something is deleted. It needs a unit, unless it is 0. */
int units_parse_age(const char *text, int64_t *ms);

/* Returned by value, for use in one expression: `printf("%s", units_size(n).text)`. */
struct units_text {
    char text[40];
};

struct units_text units_size(uint64_t bytes); /* "1.5 MiB" */
struct units_text units_duration(int64_t ms); /* "1h30m", exact */
struct units_text units_instant(int64_t ms);  /* "2031-04-05T06:07:08Z" */
