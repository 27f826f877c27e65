#include "engine/graph.h"
#include "nodes/math/fold.h"
#include "nodes/spatial/ops.h"
#include "nodes/tensor/common.h"

static sl_code reshape(sl_call *call) {
    sl_tensor y = *call->in[0];
    if (y.rank < 2)
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "the input has shape %s; expected images, channels and spatial axes",
                       sl_shape_text(call->symbols, &y).text);
    for (int a = 2; a < y.rank; a++) y.shape[a] = 1;
    return sl_give_shape(call, &y);
}

static int map_axis(const sl_call *call, int input, int axis) {
    (void)call, (void)input;
    return axis < 2 ? axis : SL_AXIS_MIXED;
}

static sl_code run(sl_call *call) {
    const unsigned spatial = (1u << call->in[0]->rank) - 4;
    sl_reduce(call->node->op->detail, call->out[0], call->in[0], spatial, call->threads);
    return SL_OK;
}

#define GLOBAL_POOL(name_, onnx_, summary_, ...)                                                   \
    const sl_op sl_op_##name_ = {                                                                  \
        .name = #name_,                                                                            \
        .summary = summary_ " each channel of x of [images, channels, ...]; the other axes stay, " \
                            "with size 1.",                                                        \
        .onnx = (onnx_),                                                                           \
        .inputs = (const sl_port[]){{"x", SL_FLOATS, SL_PORT_T}, {0}},                             \
        .outputs = sl_data_output,                                                                 \
        .detail = &(const sl_reduction){__VA_ARGS__},                                              \
        .reshape = reshape,                                                                        \
        .map_axis = map_axis,                                                                      \
        .run = run,                                                                                \
    }

GLOBAL_POOL(global_average_pool, "GlobalAveragePool", "The mean of", SL_FOLD_SUM, .mean = true);
GLOBAL_POOL(global_max_pool, "GlobalMaxPool", "The largest element of", SL_FOLD_MAX);
