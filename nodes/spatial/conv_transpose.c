#include <inttypes.h>

#include "kernels/spatial/spread.h"
#include "nodes/spatial/filters.h"
#include "nodes/spatial/ops.h"
#include "nodes/tensor/common.h"

enum { OUTPUT_PADDING = SL_CONV_GROUPS + 1, OUTPUT_SHAPE };

static const sl_port inputs[] = {
    {"x", SL_TYPE(SL_F32), SL_PORT_T},
    {"weights", SL_TYPE(SL_F32), SL_PORT_T},
    {"bias", SL_TYPE(SL_F32), SL_PORT_T | SL_PORT_OPTIONAL},
    {0},
};

static const sl_attribute attributes[] = {
    SL_FILTER_ATTRIBUTES,
    {"output_padding", SL_ATTR_INTEGERS, "Added to the end of each spatial axis of the result."},
    {"output_shape", SL_ATTR_INTEGERS, "The result's spatial sizes, which then decide the pads."},
    {0},
};

/* Pads are cut from the result. A wanted size past what the windows cover grows its end. */
static sl_code size_axis(const sl_call *call, int index, int count, sl_sliding_axis *axis) {
    sl_symbols *s = call->symbols;
    const int64_t auto_pad = call->attr[SL_SLIDING_AUTO_PAD].integer;
    const sl_attr *wanted = &call->attr[OUTPUT_SHAPE];
    const sl_dim last_start = sl_dim_mul(s, sl_dim_sub(s, axis->in, 1), axis->stride);
    const sl_dim whole = sl_dim_add(s, sl_dim_add(s, last_start, sl_sliding_reach(s, axis)),
                                    1 + sl_sliding_entry(call, OUTPUT_PADDING, index, 0));
    if (wanted->count || auto_pad >= SL_PAD_SAME_UPPER) {
        axis->out = wanted->count ? wanted->integers[wanted->count - count + index]
                                  : sl_dim_mul(s, axis->in, axis->stride);
        const sl_dim cut = sl_dim_max(s, sl_dim_sub(s, whole, axis->out), 0);
        axis->before = sl_dim_div(s, sl_dim_add(s, cut, auto_pad != SL_PAD_SAME_UPPER), 2);
    } else {
        axis->out = sl_dim_sub(s, whole, axis->before + axis->after);
    }
    if (sl_dim_known(s, whole) && whole > INT64_MAX / 4)
        return sl_fail(call->st, SL_TOO_LARGE, "the windows of axis %d reach too far", index + 2);
    if (sl_dim_known(s, axis->out) && axis->out < 1)
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "axis %d of the result would have size %" PRId64 " without its padding",
                       index + 2, axis->out);
    return SL_OK;
}

static sl_code resolve(const sl_call *call, sl_sliding_axis axes[], sl_tensor *out_shape) {
    const sl_tensor *x = call->in[SL_CONV_X];
    const int count = x->rank - 2;
    sl_dim filters;
    SL_TRY(sl_filters_check(call, x, true, &filters));
    SL_TRY(sl_sliding_read(call, x, call->in[SL_CONV_WEIGHTS]->shape + 2, axes));
    SL_TRY(sl_sliding_check_list(call, OUTPUT_PADDING, count, 0));
    /* Early exporters wrote the images and filters too. */
    const bool all_axes = call->attr[OUTPUT_SHAPE].count == x->rank;
    SL_TRY(sl_sliding_check_list(call, OUTPUT_SHAPE, all_axes ? x->rank : count, 1));
    for (int i = 0; i < count; i++)
        SL_TRY(size_axis(call, i, count, &axes[SL_SLIDING_AXES - count + i]));
    *out_shape = sl_sliding_result(x, filters, axes);
    return SL_OK;
}

/* Fills in all but the axes, at run time. */
static void describe(const sl_call *call, sl_spread *spread) {
    spread->shape = sl_filters_shape(call, true);
    spread->images = call->in[SL_CONV_X]->shape[0];
    spread->x = call->in[SL_CONV_X]->data;
    spread->weights = call->in[SL_CONV_WEIGHTS]->data;
    spread->bias = call->in[SL_CONV_BIAS] ? call->in[SL_CONV_BIAS]->data : NULL;
    spread->threads = call->threads;
}

static sl_code reshape(sl_call *call) {
    sl_spread spread = {0};
    sl_tensor y;
    SL_TRY(resolve(call, spread.axes, &y));
    SL_TRY(sl_give_shape(call, &y));
    if (call->symbols) return SL_OK;
    describe(call, &spread);
    call->scratch_bytes = sl_spread_scratch_bytes(&spread);
    return SL_OK;
}

static sl_code run(sl_call *call) {
    sl_spread spread = {.y = call->out[0]->data, .scratch = call->scratch};
    sl_tensor y;
    SL_TRY(resolve(call, spread.axes, &y));
    describe(call, &spread);
    sl_spread_run(&spread);
    return SL_OK;
}

const sl_op sl_op_conv_transpose = {
    .name = "conv_transpose",
    .summary = "Spreads each position of x of [images, channels, ...] over a window of the result, "
               "by weights of [channels, filters / groups, ...]. Pads are cut from the result.",
    .onnx = "ConvTranspose",
    .inputs = inputs,
    .outputs = sl_data_output,
    .attributes = attributes,
    .reshape = reshape,
    .map_axis = sl_filters_map_axis,
    .run = run,
};
