/* Checking a whole volume: every blob that a kept version or the catalog uses against its hash, as
 * the store has it now, and each version's totals, link counts and inode numbers. Writes nothing.
 */
#pragma once

#include "store/volume/volume.h"

enum {
    DAMAGE_MAX = 10000
};

struct version_span {
    uint64_t first;
    uint64_t last;
};

struct damage {
    char *path; /* "" for the root directory; NULL for a version as a whole, or the catalog */
    char *problem;
    struct version_span *versions; /* in order; none for the catalog */
    size_t span_count;
};

/* Zeroed is nothing. */
struct verify_report {
    uint64_t versions;
    uint64_t damaged_versions;
    uint64_t packs;
    uint64_t bytes;
    struct strings damaged_packs;
    struct damage *damage;
    size_t damage_count;
    bool truncated; /* there is more than DAMAGE_MAX */
};
#define AUTO_VERIFY_REPORT SCOPED(verify_report_release) struct verify_report

void verify_report_release(struct verify_report *report);
/* Goes on past damage, and then gives -E_DAMAGED with the report complete. */
int volume_verify(struct volume *volume, struct verify_report *report);
