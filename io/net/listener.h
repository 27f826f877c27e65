/* Accepts connections, also when descriptors run out. libuv's own listener then gives up a spare
 * one, and if it cannot get that back, it never returns to the loop. For the loop's thread. */
#pragma once

#include <uv.h>

typedef struct sl_listener {
    /* It owns the socket. For a failure, that is a negative error number. */
    void (*accepted)(struct sl_listener *listener, int fd);
    void (*closed)(struct sl_listener *listener);

    uv_poll_t poll;
    uv_timer_t rest;
    int fd, spare;
} sl_listener;

/* The caller has set the first two fields. It takes the listening socket, also when it fails and
 * returns libuv's error; nothing is then left to close. */
int sl_listener_open(sl_listener *listener, uv_loop_t *loop, int fd);
/* The socket closes at once, and `closed` is called from the loop. */
void sl_listener_close(sl_listener *listener);
