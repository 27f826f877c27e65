/* The service that transports submit to. Every function is called on the loop's thread. */
#pragma once

#include "engine/counters.h"
#include "engine/histogram.h"
#include "engine/request.h"

/* Work that is too long for the loop, such as parsing a large message. */
typedef struct sl_job {
    void (*work)(struct sl_job *job); /* on a worker */
    void (*done)(struct sl_job *job); /* on the loop, afterwards */
    struct sl_job *next;              /* the service's */
} sl_job;

typedef struct sl_service sl_service;

struct sl_service {
    struct uv_loop_s *loop;
    /* What transports may hold, in all, of unparsed messages and unsent replies. */
    int64_t buffer_limit_bytes;
    int workers;

    /* Some plan that a reload has replaced is still in use. While none is, routing needs no key. */
    bool has_old_plans;

    /* The current plan of pipeline `index`, borrowed, or NULL past the last. A reload changes the
     * plans and may rename them, but keeps their number and order. An old plan is served, and is
     * not freed, for as long as anybody holds it. */
    sl_plan *(*plan)(sl_service *service, size_t index);
    /* The old plan on which that stream is open, or NULL. The name may be its old or its new one.
     */
    sl_plan *(*old_plan)(sl_service *service, const sl_client *client, sl_string name,
                         sl_string key);
    sl_counters (*counters)(sl_service *service, size_t index);
    sl_stage_load (*stage_load)(sl_service *service, size_t index, size_t stage); /* of that plan */
    sl_stage_work (*stage_work)(sl_service *service, size_t index, size_t stage); /* likewise */
    /* The cores' time in a node of that stage, since its plan was loaded. */
    int64_t (*node_ns)(sl_service *service, size_t index, size_t stage, size_t node);
    sl_worker_load (*worker_load)(sl_service *service, int worker);
    /* Nanoseconds from submission to answer, of the requests that succeeded. Borrowed. */
    const sl_histogram *(*latency)(sl_service *service, size_t index);
    /* The same since its one reader last emptied it. */
    sl_latency_window *(*latency_window)(sl_service *service, size_t index);
    /* Takes the request and answers it once; not from a uv_prepare_t callback, after which the loop
     * may sleep. Past the admission limits it waits, or, if it has a
     * timeout, is answered SL_OVERLOADED; a transport bounds how many of its requests are open. */
    void (*submit)(sl_service *service, sl_request *request);
    /* Nobody waits for this unanswered request any more: answers it SL_DROPPED, before returning,
     * and skips its remaining work. */
    void (*abandon)(sl_service *service, sl_request *request);
    /* Ends the streams of a client that has no unanswered request. It may then be freed. */
    void (*forget)(sl_service *service, sl_client *client);
    void (*offload)(sl_service *service, sl_job *job);

    /* Anyone's to set. A submitter shows it each request that succeeded, in its stream's order,
     * which only the submitter knows where a pipeline has no state. */
    void (*observe)(void *observer, const sl_request *request);
    void *observer;
};

size_t sl_service_count(sl_service *service); /* of its pipelines */
/* "core 3", or "worker 0" where workers are not pinned. */
sl_text sl_worker_name(sl_service *service, int worker);
/* The borrowed plan of that name; an empty name means the only one. Fails with SL_NOT_FOUND. */
sl_code sl_service_find(sl_service *service, sl_string name, sl_plan **out_plan, sl_status *st);
/* The same for a message of a stream, which stays on the plan that it began on. The client's
 * earlier messages must have been submitted. A message for another plan resets its stream. */
sl_code sl_service_route(sl_service *service, const sl_client *client, sl_string name,
                         sl_string key, sl_plan **out_plan, sl_status *st);
