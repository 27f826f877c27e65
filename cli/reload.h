/* Loads a command's targets again on a thread of its own, and switches the scheduler over to them.
 * Every function is called on the loop. */
#pragma once

#include <pthread.h>

#include "cli/command.h"
#include "scheduler/bell.h"

typedef struct {
    const sl_invocation *call;
    sl_scheduler *scheduler;
    int64_t drain_ns;                /* that streams get to finish on an old plan */
    void (*switched)(void *context); /* optional: the service has new plans */
    void *context;
    bool keeps_names; /* of the pipelines, or else the reload fails */

    sl_bell loaded;
    pthread_t loader;
    bool open, loading, again, stopped;
    int64_t began_ns;
    sl_plan **plans; /* these two are the loader's while it runs */
    sl_problems problems;
} sl_reloader;

/* Keeps SIGHUP waiting, for this thread and those that it starts, or lets it through again. */
void sl_reload_hold_signal(bool hold);

/* The caller has set the first fields and zeroed the rest. It does not keep the loop running. */
sl_code sl_reloader_open(sl_reloader *reloader, sl_status *st);
/* While one reload runs, any number of calls make one more follow it. */
void sl_reloader_start(sl_reloader *reloader);
/* From now on nothing is switched. */
void sl_reloader_stop(sl_reloader *reloader);
/* False if a load is still running. Nothing can interrupt that, so the process must then end by
 * _exit, with the reloader and the invocation still in place. */
bool sl_reloader_close(sl_reloader *reloader);
