/* A pipeline at run time, as the loop sees it: its stations, its counters, and the admitted flights
 * whose parts have not all found room yet. Every function is called on the loop. */
#pragma once

#include <uv.h>

#include "engine/counters.h"
#include "engine/histogram.h"
#include "scheduler/bell.h"
#include "scheduler/pool.h"
#include "scheduler/pressure.h"
#include "scheduler/stream.h"

/* How other threads reach the loop. */
typedef struct {
    sl_bell bell;
    _Atomic(sl_flight *) landed; /* newest first */
    _Atomic(sl_job *) jobs;      /* likewise */
    sl_pool *pool;
    sl_trace *trace; /* or NULL */
    bool times_nodes;
} sl_inbox;

typedef struct {
    sl_histogram all_ns;
    sl_latency_window window;
} sl_latencies;

typedef struct sl_lane {
    sl_plan *plan;
    sl_inbox *inbox;
    sl_course course;
    sl_station *stations;
    sl_counters counters; /* but for those in `course` */
    sl_pressure pressure;
    sl_heap feeding;        /* flights, by the turn of their next part */
    sl_stream_list stalled; /* streams that wait for their own parts to finish */
    bool stirred;           /* a flight was stopped, so its parts need wait for nothing */
    atomic_bool hungry;     /* ring the bell when there is room */
    uint64_t parts_due;     /* sent, or still to be sent, ever */

    /* The lineup's. */
    size_t pipeline, target; /* its place among the current lanes, and among the plans given */
    int64_t streams_due_ns;  /* once it is old */
    sl_latencies *latencies; /* its pipeline's */
} sl_lane;

/* On a zeroed lane. Retains the plan. sl_lane_deinit is due even after a failure. */
sl_code sl_lane_init(sl_lane *lane, sl_plan *plan, const sl_machine *machine, sl_inbox *inbox,
                     sl_status *st);
void sl_lane_deinit(sl_lane *lane);
/* Once no batch is left: waits until no device's thread looks at the lane or its pool any more. */
void sl_lane_await_devices(const sl_lane *lane);

/* The first station whose queue is full and whose group would rather not wait, or NULL. */
const sl_station *sl_lane_overflowing(const sl_lane *lane);
/* Takes a flight that is admitted, or rewound. */
void sl_lane_enter(sl_lane *lane, sl_flight *flight);
/* Lets a stream send its next part, if it has one and may. */
void sl_lane_resume(sl_lane *lane, sl_stream *stream);
/* Keeps it from that. Due before a stream is freed. */
void sl_lane_pause(sl_lane *lane, sl_stream *stream);
/* Gives up the parts that a stopped flight has not sent. It still lands through the inbox. */
void sl_lane_withdraw(sl_lane *lane, sl_flight *flight);
/* Sends as many parts as have room, and sees that someone runs them. */
void sl_lane_feed(sl_lane *lane);
/* Whether that has nothing left to do. */
bool sl_lane_is_fed(const sl_lane *lane);
