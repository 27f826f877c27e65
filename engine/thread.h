#pragma once

#include <pthread.h>

/* Starts a thread with a stack of 8 MiB and all signals blocked, since those are for the loop's
 * thread. Returns 0 or an error number. */
int sl_thread_start(pthread_t *out_thread, void *(*run)(void *context), void *context);
