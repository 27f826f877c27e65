/* Which requests may run, and the one reply that each gets. Every function is called on the loop.
 */
#pragma once

#include "scheduler/streams.h"

typedef struct {
    int64_t max_requests, max_bytes;
    int64_t requests, bytes; /* admitted, until they land */
    sl_flights open;         /* all that have not landed, oldest first */
    sl_heap waiting;         /* those not admitted yet; clients take turns */
    uint64_t turn;           /* of the last one admitted */
    sl_heap deadlines;       /* of the unanswered */
    size_t unanswered;
    int64_t clients;            /* that have any of those */
    int64_t least_queue;        /* so many may be open in a pipeline, whatever their deadlines */
    int64_t refused_timeout_ns; /* of the last request refused for its deadline; may be cleared */
    sl_client anonymous;
    sl_stream_table streams;
    bool closed; /* to new requests */
} sl_admission;

/* The caller then sets the limits, here and in `streams`. */
void sl_admission_init(sl_admission *admission);

/* Takes the request. */
void sl_admission_submit(sl_admission *admission, sl_lane *lane, sl_request *request);
/* Answers a flight now, unless it has its answer, and skips what is left of its work. The flight
 * stays valid until it lands. */
void sl_admission_abort(sl_admission *admission, sl_flight *flight, sl_code code, const char *why);
/* Answers and ends a flight that came through the inbox, after the earlier ones of its stream. */
void sl_admission_land(sl_admission *admission, sl_flight *flight, int64_t now_ns);
/* Admits the waiting flights that now fit. */
void sl_admission_tidy(sl_admission *admission);

/* Answers those past their deadline, and frees the state of idle streams. */
void sl_admission_expire(sl_admission *admission, int64_t now_ns);
/* When that is next due, or 0. */
int64_t sl_admission_due_ns(const sl_admission *admission);
/* Answers all SL_UNAVAILABLE, and returns how many that were. */
size_t sl_admission_cut_off(sl_admission *admission);
