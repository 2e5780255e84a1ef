/* Unix sockets that only their owner may use, served by a thread for each connection. */
#pragma once

/* The descriptor is closed when this returns. */
typedef void (*connection_fn)(void *context, int fd);

/* Replaces the socket of a dead server; -EBUSY if its server lives. Serves in the background for
 * the rest of the process's life, so the context must last as long. */
int listener_start(const char *path, connection_fn serve, void *context);
/* Returns a connected descriptor. */
int listener_connect(const char *path);

/* Runs a function on a thread that nobody joins. */
int thread_detach(void *(*run)(void *argument), void *argument);
