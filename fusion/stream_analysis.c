/* Works out what a stream needs of the scheduler. */
#include "fusion/mentions.h"
#include "fusion/passes.h"
#include "nodes/stream/ops.h"

/* A part that waits for its stream's rate holds a place in a queue that all streams share. */
enum { PACED_STREAM_PARTS = 2 };

static sl_code check_border(const sl_graph *graph, const sl_stage *scan, const sl_value *value,
                            bool leaves, sl_status *st) {
    bool fits = sl_value_fits_stage(graph, value, scan);
    if (leaves && !sl_value_constant(value)) {
        fits &= value->row_axis != SL_NO_ROWS;
        if (sl_dtype_in(value->tensor.dtype, SL_TEXTS) || value->tensor.layout == SL_RAGGED)
            return sl_fail(st, SL_UNSUPPORTED, "'%s' is text or tokens, which cannot leave a cycle",
                           value->name);
    }
    if (fits) return SL_OK;
    return sl_fail(st, SL_UNSUPPORTED,
                   "'%s' %s its cycle with shape %s; expected an axis for the state's rows, %s",
                   value->name, leaves ? "leaves" : "enters",
                   sl_shape_text(graph->symbols, &value->tensor).text,
                   sl_dim_text(graph->symbols, graph->spaces.items[scan->space].symbol).text);
}

static sl_code check_scan(const sl_graph *graph, const sl_stage *scan, sl_status *st) {
    SL_EACH (node, scan->span.nodes) {
        if ((*node)->op->flags & SL_OP_REMEMBERS || (*node)->op == &sl_op_rate_limit)
            return sl_fail(st, SL_UNSUPPORTED, "its cycle cannot hold the %s '%s'",
                           (*node)->op->name, (*node)->name);
    }
    SL_EACH (value, scan->span.inputs) SL_TRY(check_border(graph, scan, *value, false, st));
    SL_EACH (value, scan->span.outputs) SL_TRY(check_border(graph, scan, *value, true, st));
    return SL_OK;
}

static int64_t one(void *context, sl_dim symbol) {
    (void)context, (void)symbol;
    return 1;
}

static void count_memory(sl_plan *plan, sl_stage *stage, const sl_value *value) {
    stage->memory_count++;
    plan->stream_bytes =
        sl_dim_add(NULL, plan->stream_bytes, sl_value_bytes(plan->graph, value, one, NULL));
}

sl_code sl_plan_streams(sl_plan *plan, sl_status *st) {
    SL_EACH (stage, plan->stages) {
        if (stage->kind == SL_STAGE_SCAN && check_scan(plan->graph, stage, st) != SL_OK)
            return sl_context(st, "state '%s'", stage->feedback.items[0].name);
        SL_EACH (state, stage->feedback)
            count_memory(plan, stage, stage->span.inputs.items[state->input]);
        SL_EACH (node, stage->span.nodes) {
            if ((*node)->op->flags & SL_OP_REMEMBERS) count_memory(plan, stage, (*node)->out[0]);
            if ((*node)->op == &sl_op_rate_limit) stage->pace = sl_rate_limit_pace(*node);
        }
        stage->first_memory = plan->memory_count;
        plan->memory_count += stage->memory_count;
        if (stage->memory_count || stage->pace.per_stream)
            plan->ordered_stages = (size_t)(stage - plan->stages.items) + 1;
        if (stage->pace.per_stream && !stage->pace.drops) plan->stream_parts = PACED_STREAM_PARTS;
    }
    return SL_OK;
}
