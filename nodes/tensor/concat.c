/* concat and stack. Stacking is joining inputs that have each gained an axis of size 1. */
#include "engine/graph.h"
#include "nodes/tensor/common.h"

static const sl_port inputs[] = {
    {"x", SL_ANY_TYPE, SL_PORT_T | SL_PORT_STRIDED | SL_PORT_MANY},
    {0},
};

static int added_axes(const sl_call *call) { return call->node->op == &sl_op_stack; }

static sl_code joined_axis(const sl_call *call, int *out_axis) {
    int rank = call->in[0]->rank + added_axes(call);
    SL_TRY(sl_check_rank(call, rank));
    return sl_call_axis(call, call->attr[0].integer, rank, out_axis);
}

void sl_insert_axis(sl_tensor *tensor, int axis) {
    for (int a = tensor->rank++; a > axis; a--) {
        tensor->shape[a] = tensor->shape[a - 1];
        tensor->strides[a] = tensor->strides[a - 1];
    }
    tensor->shape[axis] = 1;
}

/* An input with the axes of the result. */
static sl_tensor piece_of(const sl_call *call, int input, int axis) {
    sl_tensor piece = *call->in[input];
    if (added_axes(call)) sl_insert_axis(&piece, axis);
    return piece;
}

bool sl_join_shapes(sl_symbols *symbols, sl_tensor *whole, const sl_tensor *piece, int axis) {
    for (int a = 0; a < whole->rank; a++) {
        if (a == axis)
            whole->shape[a] = sl_dim_add(symbols, whole->shape[a], piece->shape[a]);
        else if (sl_dim_differ(symbols, whole->shape[a], piece->shape[a]))
            return false;
        else if (sl_dim_known(symbols, piece->shape[a]))
            whole->shape[a] = piece->shape[a];
    }
    return true;
}

static bool join(const sl_call *call, sl_tensor *whole, int input, int axis) {
    if (call->in[input]->rank != call->in[0]->rank) return false;
    sl_tensor piece = piece_of(call, input, axis);
    return sl_join_shapes(call->symbols, whole, &piece, axis);
}

static sl_code reshape(sl_call *call) {
    int axis;
    SL_TRY(joined_axis(call, &axis));
    sl_tensor whole = piece_of(call, 0, axis);
    for (int i = 1; i < call->in_count; i++)
        if (!join(call, &whole, i, axis))
            return sl_fail(call->st, SL_INVALID_INPUT,
                           "input %d has shape %s and input 0 has %s; expected equal shapes%s", i,
                           sl_shape_text(call->symbols, call->in[i]).text,
                           sl_shape_text(call->symbols, call->in[0]).text,
                           added_axes(call) ? "" : ", but for the joined axis");
    return sl_give_shape(call, &whole);
}

static int map_axis(const sl_call *call, int input, int axis) {
    int joined;
    if (joined_axis(call, &joined) != SL_OK) return SL_AXIS_MIXED;
    for (int i = 0; i < call->in_count; i++)
        if (call->in[i]->shape[axis] != call->in[input]->shape[axis]) return SL_AXIS_MIXED;
    if (added_axes(call)) return axis + (axis >= joined);
    return axis != joined || call->in_count == 1 ? axis : SL_AXIS_MIXED;
}

static sl_code run(sl_call *call) {
    int axis;
    SL_TRY(joined_axis(call, &axis));
    int64_t first = 0;
    for (int i = 0; i < call->in_count; i++) {
        sl_tensor piece = piece_of(call, i, axis);
        sl_tensor place = sl_narrow(call->out[0], axis, first, piece.shape[axis]);
        sl_move_elements(call, &place, &piece);
        first += piece.shape[axis];
    }
    return SL_OK;
}

#define JOINING                                                                                    \
    .inputs = inputs, .outputs = sl_data_output, .flags = SL_OP_MOVES, .reshape = reshape,         \
    .map_axis = map_axis, .run = run

const sl_op sl_op_concat = {
    .name = "concat",
    .summary = "Joins tensors end to end along an axis.",
    .onnx = "Concat",
    .attributes =
        (const sl_attribute[]){
            {"axis", SL_ATTR_INTEGER, "The axis to join along.", .required = true},
            {0},
        },
    JOINING,
};

const sl_op sl_op_stack = {
    .name = "stack",
    .summary = "Joins tensors of one shape along a new axis.",
    .attributes =
        (const sl_attribute[]){
            {"axis", SL_ATTR_INTEGER, "The new axis's place in the result."},
            {0},
        },
    JOINING,
};
