/* Comparing a plan with the graph that it came from, on a small made-up request. */
#pragma once

#include "engine/plan.h"

typedef struct {
    sl_tensor *inputs, *expected; /* as the graph's inputs and outputs */
    bool *unsure;                 /* the outputs that rounding alone could change altogether */
    bool quantised;               /* only floats are compared then, and coarsely */
    size_t input_count, output_count, watched_count; /* the last counts all of `expected` */
} sl_probe;

/* Runs a copy of the graph, unfused, on a made-up request. Fails where there is no such request, as
 * when the graph refuses it or it would not be small. sl_probe_deinit is due either way. */
sl_code sl_probe_init(sl_probe *probe, const sl_graph *graph, sl_status *st);
void sl_probe_deinit(sl_probe *probe);

/* Fails, saying how, if the plan's answer differs by more than rounding explains. */
sl_code sl_probe_check(const sl_probe *probe, const sl_plan *plan, sl_status *st);

/* Runs the plan once on such a request, if it takes one, so that the first real one finds its code
 * and weights in memory and its kernels chosen. */
void sl_plan_warm(const sl_plan *plan);
