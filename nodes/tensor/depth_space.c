/* depth_to_space and space_to_depth: one copy, in either direction, between a deep image
 * [n, c * b * b, h, w] and a wide one [n, c, h * b, w * b]. */
#include <inttypes.h>

#include "engine/graph.h"
#include "nodes/tensor/common.h"

enum { BLOCKSIZE, MODE };
enum { DCR, CRD };
enum { N, C, H, W, RANK };

static bool widens(const sl_call *call) { return call->node->op == &sl_op_depth_to_space; }

static sl_code divide(const sl_call *call, sl_tensor *y, int axis, int64_t by) {
    if (sl_dim_known(call->symbols, y->shape[axis]) && y->shape[axis] % by != 0)
        return sl_fail(call->st, SL_INVALID_INPUT, "axis %d of %s must be a multiple of %" PRId64,
                       axis, sl_shape_text(call->symbols, call->in[0]).text, by);
    y->shape[axis] = sl_dim_div(call->symbols, y->shape[axis], by);
    return SL_OK;
}

static sl_code reshape(sl_call *call) {
    const int64_t block = call->attr[BLOCKSIZE].integer;
    sl_tensor y = *call->in[0];
    if (block < 1 || block > INT16_MAX)
        return sl_fail(call->st, SL_INVALID_INPUT, "'blocksize' is %" PRId64 "; expected 1 to %d",
                       block, INT16_MAX);
    if (y.rank != RANK)
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "the input has shape %s; expected [images, channels, height, width]",
                       sl_shape_text(call->symbols, &y).text);
    for (int axis = C; axis < RANK; axis++) {
        const int64_t factor = axis == C ? block * block : block;
        if ((axis == C) == widens(call))
            SL_TRY(divide(call, &y, axis, factor));
        else
            y.shape[axis] = sl_dim_mul(call->symbols, y.shape[axis], factor);
    }
    return sl_give_shape(call, &y);
}

static int map_axis(const sl_call *call, int input, int axis) {
    (void)call, (void)input;
    return axis == N ? N : SL_AXIS_MIXED;
}

static sl_code run(sl_call *call) {
    const sl_tensor *x = call->in[0], *y = call->out[0];
    const sl_tensor *deep = widens(call) ? x : y, *wide = widens(call) ? y : x;
    const int64_t block = call->attr[BLOCKSIZE].integer, *d = deep->strides, *w = wide->strides;
    const bool by_channel = call->attr[MODE].integer == CRD;
    const int64_t across = by_channel ? d[C] : d[C] * wide->shape[C];
    sl_copy copy = {y->data,
                    x->data,
                    sl_dtype_size(x->dtype),
                    6,
                    /* As written, from the deep image to the wide one. */
                    {{deep->shape[N], w[N], d[N]},
                     {wide->shape[C], w[C], by_channel ? d[C] * block * block : d[C]},
                     {deep->shape[H], w[H] * block, d[H]},
                     {block, w[H], across * block},
                     {deep->shape[W], w[W] * block, d[W]},
                     {block, w[W], across}}};
    for (sl_copy_axis *axis = copy.axes; !widens(call) && axis < copy.axes + copy.rank; axis++)
        *axis = (sl_copy_axis){axis->size, axis->from, axis->to};
    sl_copy_run(&copy, call->threads);
    return SL_OK;
}

static const char *const modes[] = {"DCR", "CRD", NULL};
static const sl_attribute attributes[] = {
    {"blocksize", SL_ATTR_INTEGER, "The side of a square of pixels.", .required = true},
    {"mode", SL_ATTR_CHOICE,
     "Whether channels go by the place in the square first, or last as in PyTorch's pixel shuffle.",
     .choices = modes},
    {0},
};

#define SHUFFLING                                                                                  \
    .inputs = sl_data_input, .outputs = sl_data_output, .attributes = attributes,                  \
    .reshape = reshape, .map_axis = map_axis, .run = run

const sl_op sl_op_depth_to_space = {
    .name = "depth_to_space",
    .summary = "Spreads the channels of each pixel over a square of pixels.",
    .onnx = "DepthToSpace",
    SHUFFLING,
};

const sl_op sl_op_space_to_depth = {
    .name = "space_to_depth",
    .summary = "Collects each square of pixels into the channels of one.",
    .onnx = "SpaceToDepth",
    SHUFFLING,
};
