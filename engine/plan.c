#include "engine/plan.h"

const char *const sl_when_full_names[] = {[SL_FULL_BLOCK] = "block",
                                          [SL_FULL_REJECT] = "reject",
                                          [SL_FULL_DROP_OLDEST] = "drop_oldest",
                                          NULL};

#include "engine/alloc.h"

void sl_stage_count_rows(const sl_stage *stage, const sl_tensor out[], int64_t counts[]) {
    for (size_t i = 0; stage->kind == SL_STAGE_BY_PART && i < stage->span.outputs.count; i++) {
        const sl_value *value = stage->span.outputs.items[i];
        if (value->row_axis == 0) counts[value->row_space] = out[i].shape[0];
    }
}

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
        sl_free(stage->feedback.items);
    }
    sl_free(plan->stages.items);
    sl_free(plan->fusions.items);
    sl_free(plan->near_misses.items);
    sl_graph_destroy(plan->graph);
    sl_free(plan);
}
