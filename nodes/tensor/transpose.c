#include "nodes/tensor/common.h"

static const sl_attribute attributes[] = {
    {"perm", SL_ATTR_INTEGERS, "For each axis of the result, the input's; reversed if left out."},
    {0},
};

int sl_transpose_source(const sl_attr *perm, int rank, int axis) {
    return perm->given ? (int)(perm->integers[axis] + rank) % rank : rank - 1 - axis;
}

static int source_axis(const sl_call *call, int axis) {
    return sl_transpose_source(&call->attr[0], call->in[0]->rank, axis);
}

static sl_code reshape(sl_call *call) {
    const sl_attr *perm = &call->attr[0];
    const sl_tensor *x = call->in[0];
    if (perm->given && perm->count != x->rank)
        return sl_fail(call->st, SL_INVALID_INPUT, "'perm' names %d axes, but the input %s has %d",
                       perm->count, sl_shape_text(call->symbols, x).text, x->rank);
    int64_t axes[SL_MAX_RANK];
    unsigned set;
    SL_TRY(sl_resolve_axes(call, "perm", perm->integers, perm->count, x->rank, axes, &set));
    call->out[0]->rank = x->rank;
    for (int a = 0; a < x->rank; a++) call->out[0]->shape[a] = x->shape[source_axis(call, a)];
    return SL_OK;
}

static int map_axis(const sl_call *call, int input, int axis) {
    for (int a = 0; a < call->in[input]->rank; a++)
        if (source_axis(call, a) == axis) return a;
    return SL_AXIS_MIXED;
}

static bool view(sl_call *call) {
    const sl_tensor *x = call->in[0];
    call->out[0]->data = x->data;
    for (int a = 0; a < x->rank; a++) call->out[0]->strides[a] = x->strides[source_axis(call, a)];
    return true;
}

const sl_op sl_op_transpose = {
    .name = "transpose",
    .summary = "Puts a tensor's axes in another order.",
    .onnx = "Transpose",
    .inputs = sl_data_input,
    .outputs = sl_data_output,
    .attributes = attributes,
    .flags = SL_OP_MOVES | SL_OP_FOLDS_LATE,
    .reshape = reshape,
    .map_axis = map_axis,
    .view = view,
    .run = sl_copy_view,
};
