/* The kernel's queue of the requests that no caller waits for, such as writes of dirty pages. */
#pragma once

/* The most of them that the kernel lets this process's mounts have outstanding. */
unsigned background_limit(void);
