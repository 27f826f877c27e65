/* The scheduler: one pool of pinned workers that runs the plans of all pipelines, behind the
 * service that transports submit to. Every function is called on the loop's thread. */
#pragma once

#include "engine/service.h"
#include "engine/trace.h"

/* Zero in a field leaves the choice to the scheduler. */
typedef struct {
    sl_cores cores;       /* by default, all that the process may use */
    int64_t max_requests; /* admitted at once */
    int64_t
        memory_bytes; /* the total for working memory; by default it follows the cgroup's limit */
    int64_t max_team; /* threads for a lone batch */
    int64_t max_streams, stream_idle_ns;
    bool no_node_times;
    sl_trace *trace; /* borrowed; NULL for none */
} sl_scheduler_settings;

typedef struct sl_scheduler sl_scheduler;

/* Retains the plans and starts the workers. An idle scheduler does not keep the loop running. */
sl_code sl_scheduler_create(struct uv_loop_s *loop, const sl_scheduler_settings *settings,
                            sl_plan *const plans[], size_t plan_count, sl_scheduler **out_scheduler,
                            sl_status *st);
sl_service *sl_scheduler_service(sl_scheduler *scheduler);

/* Switches to as many new plans as it was created with, and retains them. Each continues the
 * pipeline of its name, or else the one that its place in the list had. Requests that were made for
 * an old plan still run on it, and so do open streams, which are reset after timeout_ns. An old
 * plan is released once nobody else holds it. A failure changes nothing. */
sl_code sl_scheduler_reload(sl_scheduler *scheduler, sl_plan *const plans[], int64_t timeout_ns,
                            sl_status *st);

/* From now on new requests are answered SL_UNAVAILABLE, as are those still open after timeout_ns.
 * Calls `drained` once every request has its answer, with how many of them the timeout gave.
 * Calling it again sets a new timeout. */
void sl_scheduler_drain(sl_scheduler *scheduler, int64_t timeout_ns,
                        void (*drained)(void *context, size_t cut_off), void *context);

/* Answers open requests SL_UNAVAILABLE, finishes offloaded jobs and stops the workers. Its memory
 * is freed when the loop next runs. Not from inside a reply. Accepts NULL. */
void sl_scheduler_destroy(sl_scheduler *scheduler);
