#include "engine/parallel.h"
#include "nodes/math/elementwise.h"
#include "nodes/math/lines.h"
#include "nodes/math/ops.h"

enum { EXCLUSIVE, REVERSE };
enum { STRIP = 256 };

static sl_code cum_sum_reshape(sl_call *call) {
    if (sl_tensor_count(call->in[1]) != 1)
        return sl_fail(call->st, SL_INVALID_INPUT, "axis must be one number, but has shape %s",
                       sl_shape_text(call->symbols, call->in[1]).text);
    int64_t given = sl_tensor_integer(call->in[1], 0);
    int axis;
    if (sl_dim_known(call->symbols, given))
        SL_TRY(sl_call_axis(call, given, call->in[0]->rank, &axis));
    return sl_same_shape(call);
}

static int cum_sum_map_axis(const sl_call *call, int input, int axis) {
    if (input != 0 || !call->in[1]->data) return SL_AXIS_MIXED;
    int64_t along = sl_tensor_integer(call->in[1], 0);
    return sl_dim_known(call->symbols, along) ? sl_lines_map_axis(call->in[0], along, axis)
                                              : SL_AXIS_MIXED;
}

/* Integers are summed as unsigned, which wraps. */
#define SCAN(type, sum_type, widen, narrow)                                                        \
    do {                                                                                           \
        sum_type sums[STRIP];                                                                      \
        for (int64_t i = 0; i < strip.count; i++) sums[i] = 0;                                     \
        for (int64_t t = 0; t < lines.length; t++, at += step) {                                   \
            for (int64_t i = 0; i < strip.count; i++) {                                            \
                sum_type before = sums[i];                                                         \
                sums[i] += widen(((const type *)x)[at + i]);                                       \
                ((type *)y)[at + i] = narrow(exclusive ? before : sums[i]);                        \
            }                                                                                      \
        }                                                                                          \
    } while (0)

static void scan_strip(const sl_call *call, sl_lines lines, sl_strip strip) {
    const void *x = call->in[0]->data;
    void *y = call->out[0]->data;
    bool exclusive = call->attr[EXCLUSIVE].integer, reverse = call->attr[REVERSE].integer;
    int64_t at = strip.first + (reverse ? (lines.length - 1) * lines.inner : 0);
    int64_t step = reverse ? -lines.inner : lines.inner;
    switch (call->in[0]->dtype) {
    case SL_F32: SCAN(float, float, +, +); break;
    case SL_F64: SCAN(double, double, +, +); break;
    case SL_F16: SCAN(uint16_t, float, sl_f16_to_f32, sl_f32_to_f16); break;
    case SL_BF16: SCAN(uint16_t, float, sl_bf16_to_f32, sl_f32_to_bf16); break;
    case SL_I32: SCAN(uint32_t, uint32_t, +, +); break;
    default: SCAN(uint64_t, uint64_t, +, +); break;
    }
}

static sl_lines lines_of(const sl_call *call) {
    return sl_lines_along(call->in[0], sl_tensor_integer(call->in[1], 0));
}

static void scan_strips(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    sl_lines lines = lines_of(context);
    for (int64_t i = first; i < end; i++) scan_strip(context, lines, sl_strip_at(lines, STRIP, i));
}

static sl_code cum_sum_run(sl_call *call) {
    sl_lines lines = lines_of(call);
    double strip_ns = 0.5 * (double)(lines.length * SL_MIN(lines.inner, STRIP));
    sl_parallel(call->threads, sl_strip_count(lines, STRIP), strip_ns, scan_strips, call);
    return SL_OK;
}

static const sl_port inputs[] = {
    {"x", SL_FLOATS | SL_INDICES, SL_PORT_T},
    {"axis", SL_INDICES, SL_PORT_PARAMETER},
    {0},
};

static const sl_attribute attributes[] = {
    {"exclusive", SL_ATTR_BOOL, "Leave each element out of its own sum."},
    {"reverse", SL_ATTR_BOOL, "Sum from the end."},
    {0},
};

const sl_op sl_op_cum_sum = {
    .name = "cum_sum",
    .summary = "Running sums along an axis.",
    .onnx = "CumSum",
    .inputs = inputs,
    .outputs = sl_same_output,
    .attributes = attributes,
    .reshape = cum_sum_reshape,
    .map_axis = cum_sum_map_axis,
    .run = cum_sum_run,
};
