/* Says when a batch's commands have ended, without a thread that waits for them.
 *
 * The driver calls back after the last one. But a driver need not call back once a command has
 * failed, and PoCL does not, so one thread for each device also looks at all batches in flight a
 * few times a second. */
#pragma once

#include "devices/opencl/api.h"
#include "engine/array.h"

typedef struct sl_cl_watch sl_cl_watch;

typedef struct {
    cl_event event;
    const char *what; /* static text, for an error */
} sl_cl_command;

typedef struct sl_cl_flight {
    SL_ARRAY(sl_cl_command) commands; /* of one in-order queue */
    /* Called once, from any thread. After a fault, later commands may still be running. */
    void (*ended)(struct sl_cl_flight *flight, const sl_status *fault);
    struct sl_cl_flight *next;
} sl_cl_flight;

/* It lasts as long as the process. */
sl_code sl_cl_watch_create(sl_cl_watch **out_watch, sl_status *st);
/* For a flight with commands, which are flushed. It may end before this returns. */
void sl_cl_watch_add(sl_cl_watch *watch, sl_cl_flight *flight);
