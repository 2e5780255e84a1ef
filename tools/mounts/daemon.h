/* Going into the background, and telling whoever waits that the mount works. */
#pragma once

struct daemon {
    int starter; /* a pipe to the process that waits, in the daemon only */
};

/* Forks. Returns 1 in the daemon, which has its own session, no working directory, and of the
 * inherited descriptors only standard error. The caller's process waits for daemon_report, passing
 * an interruption on, and returns what that was given. */
int daemon_start(struct daemon *daemon);
/* Lets the waiting process go on with the result r and the thread's message. */
void daemon_report(struct daemon *daemon, int r);

/* Tells a service manager that named a socket in $NOTIFY_SOCKET that this process is ready. */
void daemon_notify_ready(void);
