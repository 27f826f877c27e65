#include "nodes/text/ops.h"

static int pad_map_axis(const sl_call *call, int input, int axis) {
    (void)call, (void)input;
    return axis == 0 ? 0 : SL_AXIS_MIXED;
}

static sl_code pad_run(sl_call *call) {
    if (call->in[0]->layout == SL_RAGGED)
        sl_tensor_pad(call->out[0]->data, call->in[0]);
    else
        sl_tensor_copy(call->out[0], call->in[0]);
    return SL_OK;
}

const sl_op sl_op_pad_ragged = {
    .name = "pad_ragged",
    .summary = "Fills the short rows of a ragged tensor up to the length of its longest.",
    .inputs =
        (const sl_port[]){{"x", SL_NUMBERS | SL_TYPE(SL_BOOL), SL_PORT_T | SL_PORT_RAGGED}, {0}},
    .outputs = (const sl_port[]){{"y", 0, SL_PORT_T}, {0}},
    .flags = SL_OP_INTERNAL,
    .reshape = sl_same_shape,
    .map_axis = pad_map_axis,
    .run = pad_run,
};
