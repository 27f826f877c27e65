#include "engine/graph.h"
#include "nodes/math/elementwise.h"
#include "nodes/math/fold.h"
#include "nodes/math/ops.h"

sl_code sl_reduced_axes(const sl_call *call, unsigned *out_axes) {
    const sl_tensor *list = call->in[1];
    int64_t count = list ? sl_tensor_count(list) : 0;
    bool all = count == 0 && !call->attr[SL_REDUCE_NOOP_WITH_EMPTY_AXES].integer;
    *out_axes = all ? (1u << call->in[0]->rank) - 1 : 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t given = sl_tensor_integer(list, i);
        if (!sl_dim_known(call->symbols, given))
            return sl_fail(call->st, SL_UNSUPPORTED, "axes must be numbers, but one is the size %s",
                           sl_dim_text(call->symbols, given).text);
        int axis;
        SL_TRY(sl_call_axis(call, given, call->in[0]->rank, &axis));
        *out_axes |= 1u << axis;
    }
    return SL_OK;
}

static sl_code reduce_reshape(sl_call *call) {
    unsigned axes;
    SL_TRY(sl_reduced_axes(call, &axes));
    const sl_tensor *x = call->in[0];
    sl_tensor *y = call->out[0];
    y->rank = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        if (!(axes >> axis & 1))
            y->shape[y->rank++] = x->shape[axis];
        else if (call->attr[SL_REDUCE_KEEPDIMS].integer)
            y->shape[y->rank++] = 1;
    }
    return SL_OK;
}

static int reduce_map_axis(const sl_call *call, int input, int axis) {
    unsigned axes;
    if (input != 0 || (call->in[1] && !call->in[1]->data)) return SL_AXIS_MIXED;
    if (sl_reduced_axes(call, &axes) != SL_OK || axes >> axis & 1) return SL_AXIS_MIXED;
    if (call->attr[SL_REDUCE_KEEPDIMS].integer) return axis;
    return axis - __builtin_popcount(axes & ((1u << axis) - 1));
}

/* Only a shape that folds into one size, as for a count of elements. */
static bool reduce_derive(sl_call *call) {
    static sl_dim (*const steps[SL_FOLD_END])(sl_symbols *, sl_dim, sl_dim) = {
        [SL_FOLD_SUM] = sl_dim_add,
        [SL_FOLD_PRODUCT] = sl_dim_mul,
        [SL_FOLD_MIN] = sl_dim_min,
        [SL_FOLD_MAX] = sl_dim_max,
    };
    const sl_reduction *how = call->node->op->detail;
    const sl_dim *dims = call->in[0]->data;
    int64_t count = sl_tensor_count(call->in[0]);
    if (!dims || call->in[0]->dtype != SL_I64 || count == 0) return false;
    if (how->mean || !steps[how->fold] || sl_tensor_count(call->out[0]) != 1) return false;
    sl_dim *total = call->out[0]->data;
    *total = dims[0];
    for (int64_t i = 1; i < count; i++) *total = steps[how->fold](call->symbols, *total, dims[i]);
    return true;
}

static sl_code reduce_run(sl_call *call) {
    unsigned axes;
    SL_TRY(sl_reduced_axes(call, &axes));
    sl_reduce(call->node->op->detail, call->out[0], call->in[0], axes, call->threads);
    return SL_OK;
}

static const sl_attribute attributes[] = {
    {"keepdims", SL_ATTR_BOOL, "Keep the reduced axes, with size 1.", {.integer = 1}},
    {"noop_with_empty_axes", SL_ATTR_BOOL, "Without axes, reduce over none instead of all."},
    {0},
};

#define REDUCTION(name_, onnx_, types, summary_, ...)                                              \
    const sl_op sl_op_##name_ = {                                                                  \
        .name = #name_,                                                                            \
        .summary = summary_ " over some axes, by default all.",                                    \
        .onnx = (onnx_),                                                                           \
        .inputs = (const sl_port[]){{"x", types, SL_PORT_T},                                       \
                                    {"axes", SL_INDICES, SL_PORT_OPTIONAL | SL_PORT_PARAMETER},    \
                                    {0}},                                                          \
        .outputs = sl_same_output,                                                                 \
        .attributes = attributes,                                                                  \
        .detail = &(const sl_reduction){__VA_ARGS__},                                              \
        .reshape = reduce_reshape,                                                                 \
        .map_axis = reduce_map_axis,                                                               \
        .derive = reduce_derive,                                                                   \
        .run = reduce_run,                                                                         \
    }

enum { ORDERED = SL_NUMBERS | SL_TYPE(SL_BOOL) };

REDUCTION(reduce_sum, "ReduceSum", SL_NUMBERS, "The sum", SL_FOLD_SUM);
REDUCTION(reduce_mean, "ReduceMean", SL_NUMBERS, "The mean", SL_FOLD_SUM, .mean = true);
REDUCTION(reduce_prod, "ReduceProd", SL_NUMBERS, "The product", SL_FOLD_PRODUCT);
REDUCTION(reduce_min, "ReduceMin", ORDERED, "The smallest element", SL_FOLD_MIN);
REDUCTION(reduce_max, "ReduceMax", ORDERED, "The largest element", SL_FOLD_MAX);
REDUCTION(reduce_l1, "ReduceL1", SL_NUMBERS, "The sum of absolute values", SL_FOLD_MAGNITUDES);
REDUCTION(reduce_sum_square, "ReduceSumSquare", SL_NUMBERS, "The sum of squares", SL_FOLD_SQUARES);
REDUCTION(reduce_l2, "ReduceL2", SL_NUMBERS, "The Euclidean norm", SL_FOLD_SQUARES, .root = true);
