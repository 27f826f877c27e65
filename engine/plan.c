#include "engine/plan.h"

#include "engine/alloc.h"

sl_plan *sl_plan_retain(sl_plan *plan) {
    atomic_fetch_add_explicit(&plan->references, 1, memory_order_relaxed);
    return plan;
}

void sl_plan_release(sl_plan *plan) {
    if (!plan || atomic_fetch_sub_explicit(&plan->references, 1, memory_order_acq_rel) != 1) return;
    SL_EACH (stage, plan->stages) {
        if (stage->built) stage->device->destroy(stage->built);
        sl_span_deinit(&stage->span);
        sl_free(stage->spent_slots.items);
    }
    sl_free(plan->stages.items);
    sl_free(plan->fusions.items);
    sl_free(plan->near_misses.items);
    sl_graph_destroy(plan->graph);
    sl_free(plan);
}
