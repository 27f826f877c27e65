/* A request on its way, and the parts that it travels in. */
#pragma once

#include <sys/queue.h>

#include "engine/request.h"
#include "scheduler/heap.h"

typedef struct sl_flight sl_flight;
typedef struct sl_stream sl_stream;

/* A range of a request's rows. One thread has it at a time. */
typedef struct {
    sl_flight *flight;
    sl_stream *stream; /* NULL where streams mean nothing to the plan */
    uint64_t ticket;   /* its place among that stream's parts */
    int64_t index;
    int64_t rows;            /* in its stage's row space */
    int64_t *counts;         /* the same for each space, where the plan has several */
    int64_t allowed;         /* of those rows, by its stage's rate limit */
    uint64_t turn;           /* the lowest goes first */
    int64_t arrived_ns;      /* at its stage, if parts wait there for a time */
    int64_t bytes;           /* of its rows of the stage's inputs */
    int64_t tokens, longest; /* of its stage's ragged input */
    sl_tensor slots[];
} sl_part;

struct sl_flight {
    sl_request *request;
    int64_t part_count;
    sl_stream *stream;
    sl_memory *memories;        /* the stream's after its last part */
    sl_tensor *pieces;          /* where there are several parts: their outputs, output by output */
    _Atomic int64_t unfinished; /* parts */
    atomic_bool stopped;        /* its remaining work is skipped */
    atomic_size_t reached;      /* how many stages have begun on it */
    _Atomic int64_t computing_ns; /* for which a batch has held any of its parts */
    atomic_int parts_in_batches;  /* counted where there are several */
    sl_flight *next_landed;

    /* The loop's. */
    struct sl_lane *lane;
    int64_t submitted_ns;
    int64_t parts_sent;
    sl_heap_entry turn;     /* for admission, and then for sending its next part */
    sl_heap_entry deadline; /* keyed by that time */
    bool admitted, answered;
    bool begun, landed;
    bool tells_of_reset; /* it follows a message that its stream lost */
    TAILQ_ENTRY(sl_flight) open, in_stream;

    /* Written by whoever stopped it, and read once it has landed. Last, as its text stays unset. */
    sl_status failure;
};

typedef TAILQ_HEAD(sl_flights, sl_flight) sl_flights;

/* Takes a checked request, and adds the cost of its parts to request->bytes. NULL without memory.
 */
sl_flight *sl_flight_create(sl_request *request);
void sl_flight_destroy(sl_flight *flight); /* with its request */

/* Makes a flight that has landed as it was before its first part. */
void sl_flight_rewind(sl_flight *flight);

/* Any thread may stop a flight while it holds a part of it. The first reason stays. */
void sl_flight_stop(sl_flight *flight, const sl_status *why);
static inline bool sl_flight_stopped(const sl_flight *flight) {
    return atomic_load_explicit(&flight->stopped, memory_order_relaxed);
}

/* A batch takes one of its parts (step 1) or lets go of it (step -1). A span of computing is
 * added as its end less its start, which is right once the flight has landed. */
static inline void sl_flight_note_batch(sl_flight *flight, int step, int64_t now_ns) {
    if (flight->part_count == 1) {
        int64_t sum_ns = atomic_load_explicit(&flight->computing_ns, memory_order_relaxed);
        atomic_store_explicit(&flight->computing_ns, sum_ns - step * now_ns, memory_order_relaxed);
    } else if (atomic_fetch_add(&flight->parts_in_batches, step) == (step < 0)) {
        atomic_fetch_sub(&flight->computing_ns, step * now_ns);
    }
}

/* The next part to send; NULL once the flight is stopped, which a failure here does. */
sl_part *sl_flight_next_part(sl_flight *flight, uint64_t turn);
static inline bool sl_part_is_last(const sl_part *part) {
    return part->index + 1 == part->flight->part_count;
}
/* Counts parts as finished; true if they were the last. */
bool sl_flight_finish_parts(sl_flight *flight, int64_t count);
/* Ends a part that has passed the last stage. After the request's last part it assembles and
 * encodes the outputs, and returns the flight, which has then landed; else NULL. */
sl_flight *sl_part_finish(sl_part *part);
