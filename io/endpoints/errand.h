/* A thread that runs one function whenever the loop sends it to, for work that may wait for ever.
 * In libuv's pool, four silent pipes would hold up everything else.
 *
 * From sending until its return, what the function touches is the thread's; otherwise the loop's.
 * Every function here is called on the loop. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <uv.h>

#include "engine/status.h"

/* A zeroed one is closed. It must not move once it is open. */
typedef struct sl_errand {
    int stop_fd; /* becomes readable to ask the function not to wait any more */
    bool away;

    void (*work)(struct sl_errand *errand);
    uv_async_t *wake;
    pthread_t thread;
    sem_t sent;
    atomic_bool back, closing;
    bool open;
} sl_errand;

/* `wake` is sent each time `work` has returned. */
sl_code sl_errand_open(sl_errand *errand, void (*work)(sl_errand *errand), uv_async_t *wake,
                       sl_status *st);
void sl_errand_send(sl_errand *errand); /* while it is not away */
/* True once for each sending, after the work. */
bool sl_errand_has_returned(sl_errand *errand);
void sl_errand_stop(sl_errand *errand);
/* Stops it and waits for the thread. Work that it has not begun is left undone. */
void sl_errand_close(sl_errand *errand);

/* For the work: waits that long, or returns true as soon as it is asked to stop. */
bool sl_stopped_within(int stop_fd, int timeout_ms);
