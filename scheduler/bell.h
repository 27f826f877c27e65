/* Wakes a libuv loop from any thread.
 *
 * uv_async_t does the same, but up to libuv 1.44 the loop spins until the sender has returned. A
 * worker that shares the loop's core is preempted by that very wake-up, so every reply would wait
 * for tens of microseconds. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <uv.h>

typedef struct sl_bell {
    uv_poll_t handle; /* its data, and whether it keeps the loop alive, are the owner's */
    int fd;
    atomic_int state;
    void (*heard)(struct sl_bell *bell);
} sl_bell;

/* Returns 0, or a libuv error with nothing to close. */
int sl_bell_open(sl_bell *bell, uv_loop_t *loop, void (*heard)(sl_bell *bell));
/* `heard` runs on the loop afterwards, perhaps once for several rings, and sees what came before.
 */
void sl_bell_ring(sl_bell *bell);
/* On the loop. Between these two, rings cost no system call and are not heard; the second tells
 * whether there was one. */
void sl_bell_hold(sl_bell *bell);
bool sl_bell_let_go(sl_bell *bell);
/* On the loop, once nobody rings any more. */
void sl_bell_close(sl_bell *bell, uv_close_cb closed);
