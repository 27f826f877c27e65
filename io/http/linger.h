/* Closing a socket that has unread input resets it, and the client may then never see its reply. So
 * such a socket is kept, and read away, until the client has stopped sending. For the loop's
 * thread.
 */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>
#include <uv.h>

typedef struct {
    uv_loop_t *loop;
    int64_t limit, count;
    LIST_HEAD(, sl_lingerer) all;
} sl_lingerers;

/* Keeps a copy of a socket that is about to be closed, if input waits or `more` is expected. */
void sl_linger(sl_lingerers *lingerers, int fd, bool more);
/* Closes those that have had their time, or all. Their memory is freed when the loop next runs. */
void sl_lingerers_expire(sl_lingerers *lingerers, bool all);
