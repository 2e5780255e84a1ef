/* Giving storage back: expiry, dropping old versions, deleting packs, and compaction.
 *
 * It takes no lock, may run beside any other use of the volume, another gc too, and may be killed
 * at any moment. sweep.h says why. */
#pragma once

#include "store/volume/volume.h"

enum compaction {
    COMPACTION_NONE,
    COMPACTION_SPARSE, /* packs of which the tips use less than half */
    COMPACTION_ALL,    /* packs that hold anything the tips do not use */
};

enum {
    /* A running holder renews well within this. Asked for less, gc waits to see who does. */
    ABANDON_MIN_MS = 15000,
};

struct gc_options {
    bool dry_run;
    enum compaction compaction;
    bool keep_set; /* in place of the policy's time */
    int64_t keep_ms;
    bool abandon; /* remove leases that were not renewed for abandon_ms */
    int64_t abandon_ms;
};

/* What was done, or in a dry run would be. Zeroed is nothing. */
struct gc_report {
    struct strings abandoned; /* the holders */
    uint64_t expired_paths;
    uint64_t dropped_versions;
    uint64_t deleted_packs;
    uint64_t deleted_bytes;
    uint64_t compacted_packs;
    uint64_t moved_bytes;
    uint64_t kept_versions;
    uint64_t kept_bytes;    /* in the packs that were listed and stay */
    uint64_t lapsed_leases; /* that stay, and keep what they protect */
};
#define AUTO_GC_REPORT SCOPED(gc_report_release) struct gc_report

void gc_report_release(struct gc_report *report);
/* Adds to the report as it goes, so after a failure it tells what was done before. */
int volume_gc(struct volume *volume, const struct gc_options *options, struct gc_report *report);
