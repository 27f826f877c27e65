/* A station's placement at run time, which the loop changes while workers read it, and the time
 * that they spend there. */
#pragma once

#include "engine/alloc.h"
#include "engine/counters.h"
#include "scheduler/placement.h"

typedef enum { SL_ROLE_NONE, SL_ROLE_HELPS, SL_ROLE_FIRST } sl_role;

/* One worker's time at one station. That worker alone writes it, so it needs no locked instruction.
 * It holds twice the total; while a batch runs, twice the total less the batch's start, plus 1. */
typedef struct {
    _Atomic int64_t twice_ns;
    char gap[SL_ALIGNMENT - sizeof(int64_t)];
} sl_meter;

/* Returns the total so far, for sl_meter_stop. */
static inline int64_t sl_meter_start(sl_meter *meter, int64_t now_ns) {
    int64_t total_ns = atomic_load_explicit(&meter->twice_ns, memory_order_relaxed) / 2;
    atomic_store_explicit(&meter->twice_ns, 2 * (total_ns - now_ns) + 1, memory_order_relaxed);
    return total_ns;
}

static inline void sl_meter_stop(sl_meter *meter, int64_t total_ns) {
    atomic_store_explicit(&meter->twice_ns, 2 * total_ns, memory_order_relaxed);
}

static inline int64_t sl_meter_read(const sl_meter *meter, int64_t now_ns) {
    int64_t value = atomic_load_explicit(&meter->twice_ns, memory_order_relaxed);
    return value & 1 ? (value - 1) / 2 + now_ns : value / 2;
}

static inline void sl_meter_stop_at(sl_meter *meter, int64_t now_ns) {
    sl_meter_stop(meter, sl_meter_read(meter, now_ns));
}

typedef struct {
    _Atomic sl_role role; /* of the worker with this number */
    atomic_int call;      /* the worker that is woken at this place in the order */
} sl_seat;

typedef struct {
    /* The loop's. */
    sl_plan *plan;    /* its lane holds it */
    sl_demand demand; /* by which it was last placed */
    sl_share share;
    double load;
    int64_t busy_ns;
    sl_cores bound;          /* the NUMA nodes that its weights were moved to */
    int steady_ticks;        /* for which share.nodes has not changed */
    int64_t on_loop_ns;      /* of batches that the loop ran itself */
    sl_stage_work inherited; /* from its namesakes in lanes that have finished */
    int64_t reported_ns;     /* the most busy time that it or they have shown */

    sl_meter *meters; /* as the workers */
    sl_seat seats[];
} sl_duty;

/* No worker has a role yet. NULL without memory; sl_free ends it. */
static inline sl_duty *sl_duty_create(int workers, sl_plan *plan, const sl_stage *stage,
                                      int replicas) {
    size_t seats = sizeof(sl_duty) + (size_t)workers * sizeof(sl_seat);
    sl_duty *duty = sl_calloc(1, seats + (size_t)(workers + 1) * sizeof(sl_meter));
    if (!duty) return NULL;
    duty->plan = plan;
    duty->demand = sl_demand_guess(plan, stage, replicas);
    duty->meters = (sl_meter *)((char *)duty + seats) + 1; /* a line apart from the seats */
    return duty;
}
