/* Local response normalisation, as AlexNet and GoogLeNet have it. */
#include <inttypes.h>

#include "engine/parallel.h"
#include "nodes/math/elementwise.h"
#include "nodes/math/lines.h"
#include "nodes/math/ops.h"

enum { SIZE, ALPHA, BETA, BIAS };
enum { CHANNELS = 1, STRIP = 256 };

static sl_code reshape(sl_call *call) {
    int axis;
    SL_TRY(sl_call_axis(call, CHANNELS, call->in[0]->rank, &axis));
    if (call->attr[SIZE].integer < 1)
        return sl_fail(call->st, SL_INVALID_INPUT, "'size' is %" PRId64 "; expected at least 1",
                       call->attr[SIZE].integer);
    return sl_same_shape(call);
}

static int map_axis(const sl_call *call, int input, int axis) {
    return sl_lines_map_axis(call->in[input], CHANNELS, axis);
}

static void normalise_strip(const sl_call *call, sl_lines lines, sl_strip strip) {
    const sl_elementwise_kernels *kernels = sl_variant_best(sl_elementwise_variants);
    const sl_attr *attr = call->attr;
    const int64_t size = attr[SIZE].integer, n = strip.count;
    const float *x = (const float *)call->in[0]->data + strip.first;
    const sl_affine base = {0, (float)(attr[ALPHA].real / (double)size), (float)attr[BIAS].real};
    for (int64_t c = 0; c < lines.length; c++) {
        float by[STRIP] = {0}, *y = (float *)call->out[0]->data + strip.first + c * lines.inner;
        const int64_t last = SL_MIN(c + size / 2, lines.length - 1);
        for (int64_t near = SL_MAX(c - (size - 1) / 2, 0); near <= last; near++)
            for (int64_t i = 0; i < n; i++)
                by[i] += x[near * lines.inner + i] * x[near * lines.inner + i];
        /* The power goes by way of the logarithm, which has a vector kernel. */
        kernels->affine(by, by, n, base);
        kernels->unary[SL_UNARY_LOG](by, by, n);
        kernels->affine(by, by, n, (sl_affine){0, (float)-attr[BETA].real, 0});
        kernels->unary[SL_UNARY_EXP](by, by, n);
        kernels->binary[SL_BINARY_MUL](y, x + c * lines.inner, by, n, SL_NO_SCALAR);
    }
}

static void normalise_strips(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const sl_call *call = context;
    const sl_lines lines = sl_lines_along(call->in[0], CHANNELS);
    for (int64_t i = first; i < end; i++)
        normalise_strip(call, lines, sl_strip_at(lines, STRIP, i));
}

static sl_code run(sl_call *call) {
    const sl_lines lines = sl_lines_along(call->in[0], CHANNELS);
    sl_parallel(call->threads, sl_strip_count(lines, STRIP),
                (double)(lines.length * SL_MIN(lines.inner, STRIP)), normalise_strips, call);
    return SL_OK;
}

static const sl_attribute attributes[] = {
    {"size", SL_ATTR_INTEGER, "How many neighbouring channels are summed.", .required = true},
    {"alpha", SL_ATTR_REAL, "The weight of their mean square.", {.real = 1e-4}},
    {"beta", SL_ATTR_REAL, "The exponent.", {.real = 0.75}},
    {"bias", SL_ATTR_REAL, "What is added to the weighted mean.", {.real = 1}},
    {0},
};

const sl_op sl_op_lrn = {
    .name = "lrn",
    .summary = "x / (bias + alpha * the mean square of neighbours on axis 1) to the power beta.",
    .onnx = "LRN",
    .inputs = (const sl_port[]){{"x", SL_TYPE(SL_F32), SL_PORT_T}, {0}},
    .outputs = sl_same_output,
    .attributes = attributes,
    .reshape = reshape,
    .map_axis = map_axis,
    .run = run,
};
