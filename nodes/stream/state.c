/* The two ends of a state. */
#include "engine/rows.h"
#include "nodes/stream/ops.h"

static sl_code reshape_recall(sl_call *call) {
    const sl_tensor *initial = call->attr[SL_RECALL_INITIAL].tensor;
    *call->out[0] = sl_tensor_shaped(initial->dtype, initial->rank, initial->shape);
    call->out[0]->shape[call->attr[SL_RECALL_AXIS].integer] = call->in[0]->shape[0];
    return SL_OK;
}

static sl_code retype_recall(sl_call *call) {
    call->out[0]->dtype = call->attr[SL_RECALL_INITIAL].tensor->dtype;
    return SL_OK;
}

static sl_code run_recall(sl_call *call) {
    sl_tensor repeated =
        sl_rows_repeat(call->attr[SL_RECALL_INITIAL].tensor,
                       (int)call->attr[SL_RECALL_AXIS].integer, call->in[0]->shape[0]);
    sl_tensor_copy(call->out[0], &repeated);
    return SL_OK;
}

const sl_op sl_op_recall = {
    .name = "recall",
    .summary = "For each row, its stream's state before it.",
    .inputs = (const sl_port[]){{"rows", SL_ANY_TYPE, SL_PORT_STRIDED | SL_PORT_RAGGED}, {0}},
    .outputs = (const sl_port[]){{"state"}, {0}},
    .attributes =
        (const sl_attribute[]){
            [SL_RECALL_INITIAL] = {"initial", SL_ATTR_TENSOR, "The state of one new stream."},
            [SL_RECALL_AXIS] = {"axis", SL_ATTR_INTEGER, "The axis that holds the rows."},
            {0},
        },
    .flags = SL_OP_INTERNAL | SL_OP_UNIQUE,
    .retype = retype_recall,
    .reshape = reshape_recall,
    .run = run_recall,
};

/* Sizes that only a run can tell are checked by the scan. */
static sl_code retype_remember(sl_call *call) {
    const sl_tensor *state = call->in[SL_REMEMBER_STATE], *next = call->in[SL_REMEMBER_NEXT];
    bool fits = next->dtype == state->dtype && next->rank == state->rank;
    for (int axis = 0; fits && axis < state->rank; axis++)
        fits = sl_dim_known(call->symbols, state->shape[axis])
                   ? !sl_dim_differ(call->symbols, state->shape[axis], next->shape[axis])
                   : state->shape[axis] == next->shape[axis];
    if (fits) return SL_OK;
    return sl_fail(call->st, SL_INVALID_INPUT, "'next' is %s %s; expected the state's %s %s",
                   sl_dtype_name(next->dtype), sl_shape_text(call->symbols, next).text,
                   sl_dtype_name(state->dtype), sl_shape_text(call->symbols, state).text);
}

static sl_code reshape_remember(sl_call *call) {
    *call->out[0] = sl_tensor_shaped(SL_BOOL, 1, (sl_dim[]){0});
    return SL_OK;
}

const sl_op sl_op_remember = {
    .name = "remember",
    .summary = "Makes a value its stream's state after each row.",
    .inputs = (const sl_port[]){{"state", SL_ANY_TYPE}, {"next", SL_ANY_TYPE}, {0}},
    .outputs = (const sl_port[]){{"nothing", SL_TYPE(SL_BOOL)}, {0}},
    .flags = SL_OP_INTERNAL | SL_OP_UNIQUE | SL_OP_KEPT,
    .retype = retype_remember,
    .reshape = reshape_remember, /* its output is empty, so it never runs */
};
