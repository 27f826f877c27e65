#include "nodes/nn/layer_norm.h"

#include <math.h>

#include "engine/graph.h"
#include "engine/parallel.h"
#include "kernels/math/norm.h"
#include "nodes/math/elementwise.h"
#include "nodes/math/lines.h"
#include "nodes/math/ops.h"
#include "nodes/nn/ops.h"

enum { X, GAIN, BIAS };

/* Gain and bias broadcast to x, but never widen it. */
static sl_code check_fits(const sl_call *call, int input) {
    const sl_tensor *x = call->in[X], *other = call->in[input];
    if (!other) return SL_OK;
    int extra = x->rank - other->rank;
    bool fits = extra >= 0;
    for (int axis = 0; fits && axis < other->rank; axis++)
        fits = !sl_dim_differ(call->symbols, other->shape[axis], 1) ||
               !sl_dim_differ(call->symbols, other->shape[axis], x->shape[extra + axis]);
    if (fits) return SL_OK;
    return sl_fail(call->st, SL_INVALID_INPUT, "%s has shape %s, which does not broadcast to %s",
                   call->node->op->inputs[input].name, sl_shape_text(call->symbols, other).text,
                   sl_shape_text(call->symbols, x).text);
}

sl_code sl_layer_norm_reshape(sl_call *call) {
    int axis;
    SL_TRY(sl_call_axis(call, call->attr[SL_LAYER_NORM_AXIS].integer, call->in[X]->rank, &axis));
    for (int input = GAIN; input < call->in_count; input++) SL_TRY(check_fits(call, input));
    return sl_same_shape(call);
}

int sl_layer_norm_map_axis(const sl_call *call, int input, int axis) {
    int64_t from = call->attr[SL_LAYER_NORM_AXIS].integer;
    int mapped = sl_broadcast_axis(call, input, axis);
    return mapped < (from < 0 ? from + call->in[X]->rank : from) ? mapped : SL_AXIS_MIXED;
}

typedef struct {
    const sl_tensor *x, *y;
    sl_norm norm;
    double epsilon;
} job;

static void float_rows(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const job *work = context;
    const sl_norm_kernels *kernels = sl_variant_best(sl_norm_variants);
    int64_t at = first * work->norm.width;
    kernels->layer_norm((float *)work->y->data + at, (const float *)work->x->data + at, end - first,
                        &work->norm);
}

/* Every other type, in double precision, without gain and bias. */
static void plain_rows(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const job *work = context;
    const int64_t width = work->norm.width;
    for (int64_t start = first * width; start < end * width; start += width) {
        double mean = 0, squares = 0;
        for (int64_t i = start; i < start + width; i++) mean += sl_tensor_real(work->x, i);
        mean /= (double)width;
        for (int64_t i = start; i < start + width; i++) {
            double deviation = sl_tensor_real(work->x, i) - mean;
            squares += deviation * deviation;
        }
        double spread = sqrt(squares / (double)width + work->epsilon);
        for (int64_t i = start; i < start + width; i++)
            sl_store_real(work->y->dtype, work->y->data, i,
                          (sl_tensor_real(work->x, i) - mean) / spread);
    }
}

const float *sl_layer_norm_row(const sl_tensor *operand, int row_rank, int64_t width) {
    if (!operand || operand->dtype != SL_F32 || sl_tensor_count(operand) != width) return NULL;
    for (int axis = 0; axis < operand->rank - row_rank; axis++)
        if (operand->shape[axis] != 1) return NULL;
    return operand->data;
}

static sl_code layer_norm_run(sl_call *call) {
    const sl_tensor *x = call->in[X], *y = call->out[0];
    int axis;
    SL_TRY(sl_call_axis(call, call->attr[SL_LAYER_NORM_AXIS].integer, x->rank, &axis));
    sl_lines lines = sl_lines_along(x, axis);
    int64_t width = lines.length * lines.inner;
    double epsilon = call->attr[SL_LAYER_NORM_EPSILON].real;
    job work = {x, y, {.width = width, .epsilon = (float)epsilon}, epsilon};
    work.norm.gain = sl_layer_norm_row(call->in[GAIN], x->rank - axis, width);
    if (work.norm.gain) work.norm.bias = sl_layer_norm_row(call->in[BIAS], x->rank - axis, width);

    bool fast = x->dtype == SL_F32;
    sl_parallel(call->threads, lines.outer, 5 + (fast ? 0.15 : 10) * (double)width,
                fast ? float_rows : plain_rows, &work);
    /* What the kernel could not take follows in a pass of its own. */
    if (!work.norm.gain) SL_TRY(sl_elementwise_apply(call, &sl_op_mul, y, y, call->in[GAIN]));
    if (work.norm.bias || !call->in[BIAS]) return SL_OK;
    return sl_elementwise_apply(call, &sl_op_add, y, y, call->in[BIAS]);
}

static const sl_port inputs[] = {
    {"x", SL_FLOATS, SL_PORT_T},
    {"gain", SL_FLOATS, SL_PORT_T},
    {"bias", SL_FLOATS, SL_PORT_T | SL_PORT_OPTIONAL},
    {0},
};

static const sl_attribute attributes[] = {
    {"axis", SL_ATTR_INTEGER, "The first of the axes that are normalised.", {.integer = -1}},
    {"epsilon", SL_ATTR_REAL, "Added to the variance.", {.real = 1e-5}},
    {0},
};

const sl_op sl_op_layer_norm = {
    .name = "layer_norm",
    .summary = "x brought to mean 0 and variance 1 over its last axes, times gain, plus bias.",
    .onnx = "LayerNormalization",
    .inputs = inputs,
    .outputs = sl_same_output,
    .attributes = attributes,
    .reshape = sl_layer_norm_reshape,
    .map_axis = sl_layer_norm_map_axis,
    .run = layer_norm_run,
};
