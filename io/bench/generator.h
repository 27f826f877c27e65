/* The load generator. It sleeps whenever there is nothing to send. */
#pragma once

#include "engine/histogram.h"
#include "io/bench/target.h"
#include "io/bench/workload.h"

typedef struct {
    int64_t max_open; /* requests, up to SL_MAX_OPEN */
    /* Requests per second, each timed from when it was due, even if max_open made it wait. At 0 a
     * request is sent whenever fewer than max_open are open. */
    double rate;
    int64_t streams;    /* that take turns to send; at 0 requests have no key */
    int64_t timeout_ns; /* from when a request was due; 0 for none */
    int64_t warmup_ns, measure_ns;
} sl_load;

enum { SL_MAX_OPEN = 1 << 20, SL_DRAIN_S = 5 };

typedef struct {
    uint64_t requests; /* answered without error while measuring */
    uint64_t on_time;  /* those of them that came within the timeout */
    int64_t elapsed_ns;
    sl_histogram latency_ns; /* of those, and of the ones still open when the time was up */
    uint64_t errors;         /* from the first request on */
    uint64_t errors_by_code[SL_INTERNAL + 1]; /* by their names on the wire */
    uint64_t faults;                          /* the errors that are not the price of a timeout */
    sl_status first_fault;
    int64_t unsent;     /* were due, but still waited when the time was up */
    int64_t unanswered; /* SL_DRAIN_S after the end */
} sl_load_report;

/* Runs the target's loop for the whole time. Failed requests are counted; the call itself fails
 * only if the target does. */
sl_code sl_generate_load(sl_bench_target *target, sl_workload *workload, const sl_load *load,
                         sl_load_report *out_report, sl_status *st);
