#include "nodes/nn/ops.h"
#include "nodes/nn/selection.h"

static const sl_port inputs[] = {
    {"x", SL_NUMBERS, SL_PORT_T},
    {"k", SL_INDICES, SL_PORT_PARAMETER},
    {0},
};

static const sl_attribute attributes[] = {
    {"axis", SL_ATTR_INTEGER, "The axis to choose along.", {.integer = -1}},
    {"largest", SL_ATTR_BOOL, "Choose the largest numbers, not the smallest.", {.integer = 1}},
    {"sorted", SL_ATTR_BOOL, "Has no effect: the result is always sorted.", {.integer = 1}},
    /* The config loader acts on it. */
    {"labels", SL_ATTR_PATH,
     "A text file with a name on each line, or a model's config.json. It adds the port `labels`."},
    {0},
};

static sl_selection selection_of(const sl_call *call) {
    return sl_selection_of(call, call->attr[SL_TOP_K_AXIS].integer,
                           call->attr[SL_TOP_K_LARGEST].integer, true);
}

static sl_code reshape(sl_call *call) {
    SL_TRY(sl_selection_shape(call, call->attr[SL_TOP_K_AXIS].integer));
    if (!call->symbols && sl_tensor_count(call->out[0]))
        call->scratch_bytes = selection_of(call).scratch_bytes;
    return SL_OK;
}

static int map_axis(const sl_call *call, int input, int axis) {
    if (input != SL_SELECTION_X) return SL_AXIS_MIXED;
    return sl_lines_map_axis(call->in[input], call->attr[SL_TOP_K_AXIS].integer, axis);
}

static sl_code run(sl_call *call) {
    sl_selection selection = selection_of(call);
    sl_selection_run(&selection, call);
    return SL_OK;
}

const sl_op sl_op_top_k = {
    .name = "top_k",
    .summary = "The k largest numbers along an axis, in order, and their indices. Ties go to the "
               "lower index, and NaN counts as largest.",
    .onnx = "TopK",
    .inputs = inputs,
    .outputs = sl_selection_outputs,
    .attributes = attributes,
    .reshape = reshape,
    .map_axis = map_axis,
    .run = run,
};
