#include "io/files/manner.h"

#include "io/files/columns.h"

enum { MOST_STRIDE = 512 << 10 };

bool sl_plan_takes_any_cut(const sl_plan *plan) {
    return plan->part_rows > 0 && sl_outputs_have_rows(plan->graph);
}

bool sl_plan_takes_single_rows(const sl_plan *plan) {
    SL_EACH (stage, plan->stages) {
        if (stage->rows_interact) return false;
    }
    for (size_t i = 0; i < plan->graph->outputs.count; i++)
        if (!sl_output_is_aligned(plan->graph, i)) return false;
    return true;
}

static bool padding_may_show(const sl_graph *graph) {
    bool texts = false, varies = false;
    for (size_t i = 0; i < graph->inputs.count; i++)
        texts |= sl_dtype_in(graph->inputs.items[i].value->tensor.dtype, SL_TEXTS);
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const sl_tensor *type = &graph->outputs.items[i].value->tensor;
        for (int axis = 0; axis < type->rank; axis++)
            varies |= axis != sl_output_row_axis(graph, i) &&
                      !sl_dim_known(graph->symbols, type->shape[axis]);
    }
    return texts && varies;
}

static int64_t one(void *context, sl_dim symbol) {
    (void)context, (void)symbol;
    return 1;
}

sl_manner sl_manner_of(const sl_plan *plan) {
    const sl_graph *graph = plan->graph;
    sl_manner m = {.ordered = plan->ordered_stages > 0,
                   .serial = plan->memory_count > 0,
                   .padding_shows = padding_may_show(graph),
                   .stride = 1};
    SL_EACH (stage, plan->stages) {
        m.paced |= stage->pace.row_ns > 0;
        m.holds_rows |= stage->kind == SL_STAGE_BY_PART && stage->memory_count > 0;
    }
    SL_EACH (output, graph->outputs) {
        if (output->value->row_axis == SL_NO_ROWS) continue;
        int64_t stride = graph->spaces.items[output->value->row_space].request_rows;
        m.stride = SL_MAX(m.stride, SL_MIN(stride, MOST_STRIDE));
        m.least_bytes = sl_dim_add(NULL, m.least_bytes,
                                   sl_value_bytes(graph, output->value, one, NULL) / stride);
    }
    m.least_bytes = SL_MIN(m.least_bytes, INT32_MAX);
    return m;
}
