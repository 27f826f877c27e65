/* expand and tile: repeating a tensor. */
#include "kernels/copy/copy.h"
#include "nodes/tensor/common.h"

/* Both keep an axis that they do not repeat. */
static int map_axis(const sl_call *call, int input, int axis) {
    if (input != 0) return SL_AXIS_MIXED;
    int to = axis + call->out[0]->rank - call->in[0]->rank;
    return call->out[0]->shape[to] == call->in[0]->shape[axis] ? to : SL_AXIS_MIXED;
}

static sl_code expand_reshape(sl_call *call) {
    const sl_tensor *x = call->in[0];
    sl_list shape;
    SL_TRY(sl_list_read_sizes(call, 1, &shape));
    sl_tensor y = *x, wanted = sl_tensor_shaped(x->dtype, shape.count, shape.at);
    SL_TRY(sl_broadcast_shape(call, &y, &wanted));
    return sl_give_shape(call, &y);
}

static bool expand_view(sl_call *call) {
    sl_tensor *y = call->out[0];
    y->data = call->in[0]->data;
    sl_broadcast_strides(call->in[0], y->rank, y->strides);
    return true;
}

const sl_op sl_op_expand = {
    .name = "expand",
    .summary = "Broadcasts a tensor against a shape.",
    .onnx = "Expand",
    .inputs = (const sl_port[]){SL_DATA_PORT("x"), SL_LIST_PORT("shape", SL_PORT_SIZE), {0}},
    .outputs = sl_data_output,
    .flags = SL_OP_MOVES,
    .reshape = expand_reshape,
    .map_axis = map_axis,
    .view = expand_view,
    .run = sl_copy_view,
};

static sl_code tile_reshape(sl_call *call) {
    sl_tensor y = *call->in[0];
    sl_list repeats;
    SL_TRY(sl_list_read_sizes(call, 1, &repeats));
    if (repeats.count != y.rank)
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "'repeats' has %d numbers; expected one for each axis of %s", repeats.count,
                       sl_shape_text(call->symbols, &y).text);
    for (int a = 0; a < y.rank; a++)
        y.shape[a] = sl_dim_mul(call->symbols, y.shape[a], repeats.at[a]);
    return sl_give_shape(call, &y);
}

static sl_code tile_run(sl_call *call) {
    _Static_assert(SL_COPY_MAX_RANK >= 2 * SL_MAX_RANK, "each axis is repeats times entries");
    const sl_tensor *x = call->in[0], *y = call->out[0];
    sl_copy copy = {y->data, x->data, sl_dtype_size(x->dtype)};
    for (int a = 0; a < x->rank; a++) {
        int64_t size = x->shape[a];
        copy.axes[copy.rank++] = (sl_copy_axis){y->shape[a] / size, size * y->strides[a], 0};
        copy.axes[copy.rank++] = (sl_copy_axis){size, y->strides[a], x->strides[a]};
    }
    sl_copy_run(&copy, call->threads);
    return SL_OK;
}

const sl_op sl_op_tile = {
    .name = "tile",
    .summary = "Repeats a whole tensor a number of times along each axis.",
    .onnx = "Tile",
    .inputs = (const sl_port[]){SL_DATA_PORT("x"), SL_LIST_PORT("repeats", 0), {0}},
    .outputs = sl_data_output,
    .flags = SL_OP_MOVES,
    .reshape = tile_reshape,
    .map_axis = map_axis,
    .run = tile_run,
};
