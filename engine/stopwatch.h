/* The time that each node of a span has taken. One thread runs it at a time; any may read it.
 *
 * A look at the clock costs a fifth of the smallest nodes, so where nodes are that quick only some
 * runs are timed, and each of those stands for the ones that were skipped before it. */
#pragma once

#include <stdatomic.h>

#include "engine/alloc.h"
#include "engine/units.h"

enum {
    SL_QUICK_NODE_NS = 4000,
    SL_SKIPPED_RUNS = 12, /* one in 13, which few patterns of load repeat with */
};

typedef struct {
    int to_skip, skipped;
    int64_t weight; /* of this run's times */
    int64_t start_ns, lap_ns;
    _Atomic int64_t node_ns[]; /* summed over a team's cores */
} sl_stopwatch;

/* NULL without memory; sl_free ends it. */
static inline sl_stopwatch *sl_stopwatch_create(size_t nodes) {
    return sl_calloc(1, sizeof(sl_stopwatch) + nodes * sizeof(int64_t) + SL_ALIGNMENT);
}

/* Whether this run is timed. If so, a lap follows each node, and then the stop. Accepts NULL. */
static inline bool sl_stopwatch_start(sl_stopwatch *watch, int threads) {
    if (!watch || watch->skipped++ < watch->to_skip) return false;
    watch->weight = (int64_t)watch->skipped * threads;
    watch->skipped = 0;
    watch->start_ns = watch->lap_ns = sl_now_ns();
    return true;
}

static inline int64_t sl_stopwatch_read(const sl_stopwatch *watch, size_t node) {
    return atomic_load_explicit(&watch->node_ns[node], memory_order_relaxed);
}

static inline void sl_stopwatch_lap(sl_stopwatch *watch, size_t node) {
    int64_t now_ns = sl_now_ns(), more_ns = (now_ns - watch->lap_ns) * watch->weight;
    atomic_store_explicit(&watch->node_ns[node], sl_stopwatch_read(watch, node) + more_ns,
                          memory_order_relaxed);
    watch->lap_ns = now_ns;
}

static inline void sl_stopwatch_stop(sl_stopwatch *watch, size_t nodes) {
    bool quick = watch->lap_ns - watch->start_ns < (int64_t)nodes * SL_QUICK_NODE_NS;
    watch->to_skip = quick ? SL_SKIPPED_RUNS : 0;
}
