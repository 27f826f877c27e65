#include "engine/graph.h"
#include "kernels/spatial/pool.h"
#include "nodes/spatial/ops.h"
#include "nodes/spatial/sliding.h"
#include "nodes/tensor/common.h"

/* VARIANT is `count_include_pad` or `storage_order`, and picks the kind that follows. */
enum { CEIL_MODE = SL_SLIDING_END, VARIANT };

typedef struct {
    sl_pool_kind kind;
    bool channels_last;
} flavour;

static sl_code describe(const sl_call *call, sl_pool *out_pool, sl_tensor *out_shape) {
    const flavour *is = call->node->op->detail;
    const sl_attr *window = &call->attr[SL_SLIDING_KERNEL_SHAPE];
    const sl_tensor x = is->channels_last ? sl_move_channels(call->in[0], false) : *call->in[0];
    if (window->count < 1 || window->count > SL_SLIDING_AXES)
        return sl_fail(
            call->st, SL_INVALID_INPUT,
            "'kernel_shape' has %d numbers; expected one for each of 1 to %d spatial axes",
            window->count, SL_SLIDING_AXES);
    if (x.rank != window->count + 2)
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "the input has shape %s, but 'kernel_shape' needs %d axes",
                       sl_shape_text(call->symbols, &x).text, window->count + 2);
    *out_pool = (sl_pool){
        .kind = is->kind + (is->kind != SL_POOL_MAX && call->attr[VARIANT].integer),
        .dtype = x.dtype,
        .planes = sl_dim_product(call->symbols, x.shape, is->channels_last ? 1 : 2),
        .channels = is->channels_last ? x.shape[1] : 1,
        .x = x.data,
        .threads = call->threads,
    };
    SL_TRY(sl_sliding_resolve(call, &x, window->integers, call->attr[CEIL_MODE].integer,
                              out_pool->axes));
    *out_shape = sl_sliding_result(&x, x.shape[1], out_pool->axes);
    if (is->channels_last) *out_shape = sl_move_channels(out_shape, true);
    return SL_OK;
}

static sl_code reshape(sl_call *call) {
    sl_pool pool;
    sl_tensor y;
    SL_TRY(describe(call, &pool, &y));
    SL_TRY(sl_give_shape(call, &y));
    if (!call->symbols && sl_tensor_count(&y)) call->scratch_bytes = sl_pool_scratch_bytes(&pool);
    return SL_OK;
}

static int map_axis(const sl_call *call, int input, int axis) {
    const flavour *is = call->node->op->detail;
    const int channels = is->channels_last ? call->in[input]->rank - 1 : 1;
    return axis == 0 || axis == channels ? axis : SL_AXIS_MIXED;
}

static sl_code run(sl_call *call) {
    sl_pool pool;
    sl_tensor y;
    SL_TRY(describe(call, &pool, &y));
    pool.y = call->out[0]->data;
    pool.scratch = call->scratch;
    sl_pool_run(&pool);
    return SL_OK;
}

#define POOL_ATTRIBUTES                                                                            \
    SL_SLIDING_ATTRIBUTES, {                                                                       \
        "ceil_mode", SL_ATTR_BOOL,                                                                 \
            "Add a last window that reaches past the end, where one is left."                      \
    }

static const sl_attribute max_attributes[] = {POOL_ATTRIBUTES, {0}};
static const sl_attribute average_attributes[] = {
    POOL_ATTRIBUTES,
    {"count_include_pad", SL_ATTR_BOOL, "The padding counts towards a mean, as zeros."},
    {0},
};
static const sl_attribute index_attributes[] = {
    POOL_ATTRIBUTES,
    {"storage_order", SL_ATTR_BOOL, "Count with the first spatial axis varying fastest."},
    {0},
};

static const sl_port floats[] = {{"x", SL_FLOATS, SL_PORT_T}, {0}};
static const sl_port ordered[] = {{"x", SL_FLOATS | SL_TYPE(SL_I8) | SL_TYPE(SL_U8), SL_PORT_T},
                                  {0}};

#define POOL(name_, summary_, inputs_, attributes_, ...)                                           \
    .name = (name_), .summary = summary_ " each window over x of [images, channels, ...].",        \
    .inputs = (inputs_), .attributes = (attributes_), .detail = &(const flavour){__VA_ARGS__},     \
    .reshape = reshape, .run = run
#define MAX_POOL(last)                                                                             \
    POOL("max_pool", "The largest element of", ordered, max_attributes, SL_POOL_MAX, last),        \
        .outputs = sl_data_output, .map_axis = map_axis
#define AVERAGE_POOL(last)                                                                         \
    POOL("average_pool", "The mean of", floats, average_attributes, SL_POOL_MEAN, last),           \
        .outputs = sl_data_output, .map_axis = map_axis

const sl_op sl_op_max_pool = {MAX_POOL(false), .onnx = "MaxPool"};
const sl_op sl_op_max_pool_last = {MAX_POOL(true), .flags = SL_OP_INTERNAL};
const sl_op sl_op_average_pool = {AVERAGE_POOL(false), .onnx = "AveragePool"};
const sl_op sl_op_average_pool_last = {AVERAGE_POOL(true), .flags = SL_OP_INTERNAL};

/* An index counts the images before it too, so it ties rows together. */
const sl_op sl_op_max_pool_indices = {
    POOL("max_pool_indices", "The index, into all of x, of the largest element of", ordered,
         index_attributes, SL_POOL_PLACE),
    .outputs = (const sl_port[]){{"indices", SL_TYPE(SL_I64)}, {0}},
};
