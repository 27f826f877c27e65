/* group_normalization, and instance_normalization, in which each channel is a group. */
#include <inttypes.h>
#include <math.h>

#include "engine/graph.h"
#include "engine/parallel.h"
#include "kernels/math/reduce.h"
#include "nodes/layers/ops.h"
#include "nodes/math/elementwise.h"

enum { X, SCALE, BIAS };
enum { EPSILON, GROUPS };

static bool is_grouped(const sl_call *call) { return call->node->op == &sl_op_group_normalization; }

static sl_dim groups_of(const sl_call *call) {
    return is_grouped(call) ? call->attr[GROUPS].integer : call->in[X]->shape[1];
}

/* Before opset 21 they have a number for each group. */
static sl_code check_per_channel(const sl_call *call, int input) {
    const sl_tensor *given = call->in[input];
    const sl_dim channels = call->in[X]->shape[1];
    if (given->rank == 1 && (!sl_dim_differ(call->symbols, given->shape[0], channels) ||
                             given->shape[0] == groups_of(call)))
        return SL_OK;
    return sl_fail(call->st, SL_INVALID_INPUT,
                   "'%s' has shape %s; expected [%s], a number for each channel",
                   call->node->op->inputs[input].name, sl_shape_text(call->symbols, given).text,
                   sl_dim_text(call->symbols, channels).text);
}

static sl_code reshape(sl_call *call) {
    const sl_tensor *x = call->in[X];
    if (x->rank < 2)
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "the input has shape %s; expected [batch, channels, ...]",
                       sl_shape_text(call->symbols, x).text);
    const sl_dim groups = groups_of(call);
    if (is_grouped(call) &&
        (groups < 1 || (sl_dim_known(call->symbols, x->shape[1]) && x->shape[1] % groups != 0)))
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "%s channels do not make %" PRId64 " equal groups",
                       sl_dim_text(call->symbols, x->shape[1]).text, groups);
    SL_TRY(check_per_channel(call, SCALE));
    SL_TRY(check_per_channel(call, BIAS));
    return sl_same_shape(call);
}

static int map_axis(const sl_call *call, int input, int axis) {
    (void)call;
    return input == X && axis == 0 ? 0 : SL_AXIS_MIXED;
}

typedef struct {
    const sl_call *call;
    int64_t groups, channels; /* of each group */
    int64_t area;             /* of a channel */
} job;

typedef struct {
    double mean, variance;
} moments;

/* Sums of float32 in double precision have the digits to spare for the difference. */
static moments float_moments(const float *x, int64_t count) {
    const sl_reduce_kernels *kernels = sl_variant_best(sl_reduce_variants);
    const double mean = kernels->row(SL_FOLD_SUM, 0, x, count) / (double)count;
    const double variance =
        kernels->row(SL_FOLD_SQUARES, 0, x, count) / (double)count - mean * mean;
    return (moments){mean, variance < 0 ? 0 : variance};
}

static moments plain_moments(const sl_tensor *x, int64_t first, int64_t count) {
    double sum = 0, squares = 0;
    for (int64_t i = first; i < first + count; i++) sum += sl_tensor_real(x, i);
    const double mean = sum / (double)count;
    for (int64_t i = first; i < first + count; i++) {
        const double deviation = sl_tensor_real(x, i) - mean;
        squares += deviation * deviation;
    }
    return (moments){mean, squares / (double)count};
}

static void write_channel(const job *j, int64_t first, double mean, double factor, double bias) {
    const sl_tensor *x = j->call->in[X], *y = j->call->out[0];
    if (x->dtype != SL_F32) {
        for (int64_t i = first; i < first + j->area; i++)
            sl_store_real(y->dtype, y->data, i, (sl_tensor_real(x, i) - mean) * factor + bias);
        return;
    }
    /* What rounding takes from the mean goes into the bias. */
    const float rounded = (float)mean;
    const sl_elementwise_kernels *kernels = sl_variant_best(sl_elementwise_variants);
    kernels->affine(
        (float *)y->data + first, (const float *)x->data + first, j->area,
        (sl_affine){-rounded, (float)factor, (float)(bias - (mean - rounded) * factor)});
}

static double of_channel(const job *j, int input, int64_t channel) {
    const sl_tensor *given = j->call->in[input];
    return sl_tensor_real(given, given->shape[0] == j->groups ? channel / j->channels : channel);
}

static void some_groups(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const job *j = context;
    const sl_tensor *x = j->call->in[X];
    const int64_t count = j->channels * j->area;
    for (int64_t group = first; group < end; group++) {
        const int64_t start = group * count;
        const moments m = x->dtype == SL_F32 ? float_moments((const float *)x->data + start, count)
                                             : plain_moments(x, start, count);
        const double inverse = 1 / sqrt(m.variance + j->call->attr[EPSILON].real);
        for (int64_t i = 0, channel = group % j->groups * j->channels; i < j->channels;
             i++, channel++)
            write_channel(j, start + i * j->area, m.mean, inverse * of_channel(j, SCALE, channel),
                          of_channel(j, BIAS, channel));
    }
}

static sl_code run(sl_call *call) {
    const sl_tensor *x = call->in[X];
    const int64_t groups = groups_of(call);
    job j = {call, groups, x->shape[1] / groups, sl_dim_product(NULL, x->shape + 2, x->rank - 2)};
    sl_parallel(call->threads, x->shape[0] * groups,
                (double)j.channels * (20 + (x->dtype == SL_F32 ? 0.3 : 10) * (double)j.area),
                some_groups, &j);
    return SL_OK;
}

static const sl_port inputs[] = {
    [X] = {"x", SL_FLOATS, SL_PORT_T},
    [SCALE] = {"scale", SL_FLOATS, SL_PORT_T},
    [BIAS] = {"bias", SL_FLOATS, SL_PORT_T},
    {0},
};

#define EPSILON_ATTRIBUTE                                                                          \
    {                                                                                              \
        "epsilon", SL_ATTR_REAL, "Added to the variance.", { .real = 1e-5 }                        \
    }
#define NORMALISING                                                                                \
    .inputs = inputs, .outputs = sl_same_output, .reshape = reshape, .map_axis = map_axis,         \
    .run = run

const sl_op sl_op_group_normalization = {
    .name = "group_normalization",
    .summary = "Each group of channels brought to mean 0 and variance 1, times scale, plus bias.",
    .onnx = "GroupNormalization",
    .attributes =
        (const sl_attribute[]){
            EPSILON_ATTRIBUTE,
            {"num_groups", SL_ATTR_INTEGER, "How many groups the channels make.", .required = true},
            {0},
        },
    NORMALISING,
};

const sl_op sl_op_instance_normalization = {
    .name = "instance_normalization",
    .summary = "Each channel brought to mean 0 and variance 1, times scale, plus bias.",
    .onnx = "InstanceNormalization",
    .attributes = (const sl_attribute[]){EPSILON_ATTRIBUTE, {0}},
    NORMALISING,
};
