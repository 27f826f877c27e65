#include "nodes/spatial/batch_norm.h"

#include <math.h>

#include "engine/graph.h"
#include "engine/parallel.h"
#include "kernels/math/elementwise.h"
#include "nodes/tensor/common.h"

enum { X = SL_BATCH_NORM_X };

static const sl_port inputs[] = {
    {"x", SL_FLOATS, SL_PORT_T}, {"scale", SL_FLOATS},    {"bias", SL_FLOATS},
    {"mean", SL_FLOATS},         {"variance", SL_FLOATS}, {0},
};

static const sl_attribute attributes[] = {
    {"epsilon", SL_ATTR_REAL, "Added to the variance.", {.real = 1e-5}},
    {0},
};

sl_batch_norm_terms sl_batch_norm_channel(const sl_tensor *const in[], const sl_attr attr[],
                                          int64_t channel) {
    const double variance = sl_tensor_real(in[SL_BATCH_NORM_VARIANCE], channel);
    return (sl_batch_norm_terms){
        sl_tensor_real(in[SL_BATCH_NORM_MEAN], channel),
        sl_tensor_real(in[SL_BATCH_NORM_SCALE], channel) /
            sqrt(variance + attr[SL_BATCH_NORM_EPSILON].real),
        sl_tensor_real(in[SL_BATCH_NORM_BIAS], channel),
    };
}

/* Past the last axis for a plain list, which is one channel. */
static int channel_axis(const sl_call *call) {
    return call->node->op == &sl_op_batch_normalization_last ? call->in[X]->rank - 1 : 1;
}

static sl_dim channel_count(const sl_call *call) {
    return call->in[X]->rank > 1 ? call->in[X]->shape[channel_axis(call)] : 1;
}

static sl_code reshape(sl_call *call) {
    sl_symbols *s = call->symbols;
    const sl_dim channels = channel_count(call);
    for (int i = X + 1; i < SL_BATCH_NORM_OPERANDS; i++)
        if (call->in[i]->rank != 1 || sl_dim_differ(s, call->in[i]->shape[0], channels))
            return sl_fail(call->st, SL_INVALID_INPUT,
                           "'%s' has shape %s, but the input %s needs %s", inputs[i].name,
                           sl_shape_text(s, call->in[i]).text, sl_shape_text(s, call->in[X]).text,
                           sl_dims_text(s, &channels, 1).text);
    if (!s) call->scratch_bytes = 3 * (size_t)channels * sizeof(float);
    return sl_same_shape(call);
}

static int map_axis(const sl_call *call, int input, int axis) {
    return input == X && axis != channel_axis(call) ? axis : SL_AXIS_MIXED;
}

/* x is [outer, channels, inner]. */
typedef struct {
    const sl_call *call;
    int64_t channels, inner;
    float *means, *factors, *biases;
} job;

static void normalize_planes(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const job *j = context;
    const sl_elementwise_kernels *kernels = sl_variant_best(sl_elementwise_variants);
    const sl_tensor *x = j->call->in[X], *y = j->call->out[0];
    for (int64_t plane = first; plane < end; plane++) {
        const int64_t c = plane % j->channels, start = plane * j->inner;
        if (x->dtype == SL_F32) {
            kernels->affine(sl_element_at(y, start), sl_element_at(x, start), j->inner,
                            (sl_affine){-j->means[c], j->factors[c], j->biases[c]});
            continue;
        }
        const sl_batch_norm_terms t = sl_batch_norm_channel(j->call->in, j->call->attr, c);
        for (int64_t i = start; i < start + j->inner; i++)
            sl_store_real(y->dtype, y->data, i,
                          (sl_tensor_real(x, i) - t.mean) * t.factor + t.bias);
    }
}

static void normalize_rows(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const job *j = context;
    const sl_elementwise_kernels *kernels = sl_variant_best(sl_elementwise_variants);
    for (int64_t at = first * j->channels; at < end * j->channels; at += j->channels) {
        const float *x = sl_element_at(j->call->in[X], at);
        float *y = sl_element_at(j->call->out[0], at);
        kernels->binary[SL_BINARY_SUB](y, x, j->means, j->channels, SL_NO_SCALAR);
        kernels->binary[SL_BINARY_MUL](y, y, j->factors, j->channels, SL_NO_SCALAR);
        kernels->binary[SL_BINARY_ADD](y, y, j->biases, j->channels, SL_NO_SCALAR);
    }
}

static sl_code run(sl_call *call) {
    const sl_tensor *x = call->in[X];
    const int first_inner = SL_MIN(channel_axis(call) + 1, x->rank);
    job j = {call, channel_count(call),
             sl_dim_product(NULL, x->shape + first_inner, x->rank - first_inner), call->scratch};
    j.factors = j.means + j.channels;
    j.biases = j.factors + j.channels;
    for (int64_t c = 0; c < j.channels; c++) {
        const sl_batch_norm_terms terms = sl_batch_norm_channel(call->in, call->attr, c);
        j.means[c] = (float)terms.mean;
        j.factors[c] = (float)terms.factor;
        j.biases[c] = (float)terms.bias;
    }
    const bool by_rows = j.inner == 1 && x->dtype == SL_F32;
    const int64_t each = by_rows ? j.channels : j.inner;
    sl_parallel(call->threads, sl_tensor_count(x) / each, 10 + (double)each / 8,
                by_rows ? normalize_rows : normalize_planes, &j);
    return SL_OK;
}

#define BATCH_NORM                                                                                 \
    .name = "batch_normalization",                                                                 \
    .summary = "(x - mean) / sqrt(variance + epsilon) * scale + bias, with one of each for every " \
               "channel of x of [images, channels, ...].",                                         \
    .inputs = inputs, .outputs = sl_data_output, .attributes = attributes, .reshape = reshape,     \
    .map_axis = map_axis, .run = run

const sl_op sl_op_batch_normalization = {BATCH_NORM, .onnx = "BatchNormalization"};
const sl_op sl_op_batch_normalization_last = {BATCH_NORM, .flags = SL_OP_INTERNAL};
