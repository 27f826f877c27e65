/* What a label that stands twice in one of einsum's terms means. */
#include "nodes/layers/ops.h"
#include "nodes/tensor/common.h"

enum { FIRST, SECOND };

static sl_tensor diagonal_of(const sl_call *call) {
    const int64_t first = call->attr[FIRST].integer, second = call->attr[SECOND].integer;
    sl_tensor y = *call->in[0];
    y.strides[first] += y.strides[second];
    y.rank--;
    for (int64_t axis = second; axis < y.rank; axis++) {
        y.shape[axis] = y.shape[axis + 1];
        y.strides[axis] = y.strides[axis + 1];
    }
    return y;
}

static sl_code reshape(sl_call *call) {
    const sl_tensor *x = call->in[0];
    const int first = (int)call->attr[FIRST].integer, second = (int)call->attr[SECOND].integer;
    if (second >= x->rank || sl_dim_differ(call->symbols, x->shape[first], x->shape[second]))
        return sl_fail(call->st, SL_INVALID_INPUT, "axes %d and %d of %s need one size", first,
                       second, sl_shape_text(call->symbols, x).text);
    const sl_tensor y = diagonal_of(call);
    return sl_give_shape(call, &y);
}

static int map_axis(const sl_call *call, int input, int axis) {
    (void)input;
    if (axis == call->attr[FIRST].integer || axis == call->attr[SECOND].integer)
        return SL_AXIS_MIXED;
    return axis - (axis > call->attr[SECOND].integer);
}

static bool view(sl_call *call) {
    const sl_tensor y = diagonal_of(call);
    sl_show_view(call->out[0], &y);
    return true;
}

const sl_op sl_op_diagonal = {
    .name = "diagonal",
    .summary = "The entries whose indices on two axes agree.",
    .inputs = sl_data_input,
    .outputs = sl_data_output,
    .attributes =
        (const sl_attribute[]){
            [FIRST] = {"first", SL_ATTR_INTEGER, "The axis that stays."},
            [SECOND] = {"second", SL_ATTR_INTEGER, "A later one."},
            {0},
        },
    .flags = SL_OP_MOVES | SL_OP_INTERNAL,
    .reshape = reshape,
    .map_axis = map_axis,
    .view = view,
    .run = sl_copy_view,
};
