/* A residual sum that is normalised while its rows are still in the cache. */
#include "engine/parallel.h"
#include "kernels/math/norm.h"
#include "nodes/math/elementwise.h"
#include "nodes/nn/ops.h"

enum { X, RESIDUAL, GAIN, BIAS };

static sl_code add_layer_norm_reshape(sl_call *call) {
    const sl_tensor *x = call->in[X], *residual = call->in[RESIDUAL];
    if (call->symbols || sl_tensor_same_shape(x, residual)) return sl_same_shape(call);
    return sl_fail(call->st, SL_INVALID_INPUT, "x has shape %s, but the residual has %s",
                   sl_shape_text(NULL, x).text, sl_shape_text(NULL, residual).text);
}

static int add_layer_norm_map_axis(const sl_call *call, int input, int axis) {
    int mapped = sl_broadcast_axis(call, input, axis);
    return mapped == call->out[0]->rank - 1 ? SL_AXIS_MIXED : mapped;
}

typedef struct {
    float *y;
    const float *x, *residual;
    sl_norm norm;
} job;

static void some_rows(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const job *work = context;
    const sl_elementwise_kernels *adder = sl_variant_best(sl_elementwise_variants);
    const sl_norm_kernels *normaliser = sl_variant_best(sl_norm_variants);
    const int64_t width = work->norm.width, most = sl_norm_cached_rows(width);
    for (int64_t row = first; row < end; row += most) {
        int64_t count = SL_MIN(most, end - row), at = row * width;
        adder->binary[SL_BINARY_ADD](work->y + at, work->x + at, work->residual + at, count * width,
                                     SL_NO_SCALAR);
        normaliser->layer_norm(work->y + at, work->y + at, count, &work->norm);
    }
}

static sl_code add_layer_norm_run(sl_call *call) {
    const sl_tensor *y = call->out[0], *bias = call->in[BIAS];
    const int64_t width = y->shape[y->rank - 1];
    job work = {y->data,
                call->in[X]->data,
                call->in[RESIDUAL]->data,
                {width, call->in[GAIN]->data, bias ? bias->data : NULL, (float)call->attr[0].real}};
    double row_ns = sl_norm_row_ns(width) + SL_STREAM_NS * (double)width;
    sl_parallel(call->threads, sl_tensor_count(y) / width, row_ns, some_rows, &work);
    return SL_OK;
}

/* The gain and the bias have one number for each entry of the last axis. */
static const sl_port inputs[] = {
    {"x", SL_TYPE(SL_F32), SL_PORT_T},
    {"residual", SL_TYPE(SL_F32), SL_PORT_T},
    {"gain", SL_TYPE(SL_F32), SL_PORT_T},
    {"bias", SL_TYPE(SL_F32), SL_PORT_T | SL_PORT_OPTIONAL},
    {0},
};

const sl_op sl_op_add_layer_norm = {
    .name = "add_layer_norm",
    .summary = "The layer norm, along the last axis, of the sum of two tensors of one shape.",
    .inputs = inputs,
    .outputs = sl_same_output,
    .attributes = (const sl_attribute[]){{"epsilon", SL_ATTR_REAL, "Added to the variance."}, {0}},
    .flags = SL_OP_INTERNAL,
    .reshape = add_layer_norm_reshape,
    .map_axis = add_layer_norm_map_axis,
    .run = add_layer_norm_run,
};
