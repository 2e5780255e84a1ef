/* Where a mount's log goes. It is always written to standard error, which this points elsewhere. */
#pragma once

#include "store/base/log.h"
#include "tools/cli/args.h"

struct logging {
    int first_stderr;   /* kept while --log-file stands in its place, else -1 */
    char *default_path; /* set by logging_detach */
};
#define AUTO_LOGGING SCOPED(logging_release) struct logging
#define LOGGING_UNSTARTED                                                                          \
    {                                                                                              \
        .first_stderr = -1                                                                         \
    }

/* Applies the --log options. Call before starting threads. */
int logging_start(struct logging *logging, const struct args *args, enum log_level usual);
/* For a daemon: lets go of the inherited standard error. Without --log-file, the log becomes a file
 * in the runtime directory, which is removed at the end if it is empty. */
void logging_detach(struct logging *logging, const char *directory);
/* Logs a failure r that the log's reader would otherwise not see, and passes it on. */
int logging_failure(const struct logging *logging, int r);
void logging_release(struct logging *logging);

bool logging_is_json(const struct args *args);
/* The file that a daemon logs to, or NULL. */
char *logging_path_of(long long pid);
