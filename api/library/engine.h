/* What the parts of libsluice share. Callers' threads and the engine's loop thread meet under one
 * lock; the scheduler is the loop's alone. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "include/sluice.h"
#include "io/rpc/streams.h"
#include "scheduler/bell.h"
#include "scheduler/scheduler.h"

/* One request, from sluice_submit to sluice_result_free. */
typedef struct sl_ticket {
    sluice_result result;
    sluice_engine *engine;
    STAILQ_ENTRY(sl_ticket) link;
    sluice_callback *callback;
    sl_request *request;   /* until it is answered; NULL if it never had a pipeline */
    sl_stream_place place; /* unused without a key */
    int64_t bytes;         /* its part of open_bytes */
    bool answered;
    sl_status failure;
    sluice_tensor *outputs; /* with room for all the pipeline's, and their names */
    sl_tensor tensors[];    /* that those point into */
} sl_ticket;

typedef STAILQ_HEAD(sl_tickets, sl_ticket) sl_tickets;

/* A caller's wish for the stats, on its stack. */
typedef struct sl_inquiry {
    char *json;
    bool answered;
    struct sl_inquiry *next;
} sl_inquiry;

struct sluice_engine {
    /* Fixed once it is open. */
    pthread_t thread, loop_thread; /* the same, as its creator and as it itself learnt it */
    sl_service catalog;            /* only names the plans, so any thread may search it */
    sl_plan **plans;
    sluice_pipeline *pipelines;
    size_t pipeline_count;
    sl_region region;
    int64_t max_open, max_open_bytes;

    /* The loop's. */
    uv_loop_t loop;
    sl_bell bell; /* rung under the lock, so that nobody rings it after it has heard `stopping` */
    sl_scheduler *scheduler;
    sl_client client;
    sl_streams *streams;

    uv_mutex_t lock;
    uv_cond_t room, arrival, progress; /* for submitters, for receivers, and for all the rest */
    sl_tickets submitted, results;
    sl_inquiry *inquiries;
    int64_t open, open_bytes; /* until the caller has the result */
    int64_t copying;          /* of those, not yet in `submitted` */
    int64_t undelivered;      /* neither in `results` nor past their callback */
    bool draining, cut_off_changed, stopping;
    int64_t cut_off_ns;
};

static inline bool sl_engine_on_loop(const sluice_engine *engine) {
    return pthread_equal(pthread_self(), engine->loop_thread);
}

/* exchange.c: what the loop does when the bell rings. True if it is to stop. */
bool sl_engine_attend(sluice_engine *engine);

/* ticket.c. Copies a request, on any thread; NULL without memory. */
sl_ticket *sl_ticket_create(sluice_engine *engine, const sluice_request *request);
/* Sets the result, from the request's outputs if it succeeded, and forgets the request. */
void sl_ticket_answer(sl_ticket *ticket, const sl_status *st);

/* terms.c: between the header's terms and ours. */
sluice_code sl_public_code(sl_code code);
sluice_dtype sl_public_dtype(sl_dtype dtype);
sl_dtype sl_private_dtype(sluice_dtype dtype); /* SL_NONE if there is no such type */
/* Copies a struct that begins with its size, which is at least `first_size`, that of its first
 * release. False if it is not, or if it sets a field that this release does not know. */
bool sl_read_sized(void *out, size_t size, size_t first_size, const void *given);
bool sl_describe_plan(const sl_plan *plan, sl_region *region, sluice_pipeline *out_pipeline);

#define SL_SIZE_UP_TO(type, field) (offsetof(type, field) + sizeof(((type *)0)->field))
