#include "nodes/spatial/sliding.h"

#include <inttypes.h>

#include "engine/graph.h"
#include "nodes/tensor/common.h"

const char *const sl_auto_pad_names[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL};

sl_code sl_sliding_check_list(const sl_call *call, int attribute, int count, int64_t least) {
    const sl_attr *list = &call->attr[attribute];
    const char *name = call->node->op->attributes[attribute].name;
    if (list->count && list->count != count)
        return sl_fail(call->st, SL_INVALID_INPUT, "'%s' has %d number%s; expected %d", name,
                       list->count, list->count == 1 ? "" : "s", count);
    for (int i = 0; i < list->count; i++)
        if (list->integers[i] < least || list->integers[i] > INT32_MAX)
            return sl_fail(call->st, SL_INVALID_INPUT,
                           "'%s' holds %" PRId64 "; expected %" PRId64 " to %d", name,
                           list->integers[i], least, INT32_MAX);
    return SL_OK;
}

int64_t sl_sliding_entry(const sl_call *call, int attribute, int index, int64_t preset) {
    return call->attr[attribute].count ? call->attr[attribute].integers[index] : preset;
}

static sl_code check_attributes(const sl_call *call, int count, const sl_dim taps[]) {
    SL_TRY(sl_sliding_check_list(call, SL_SLIDING_KERNEL_SHAPE, count, 1));
    SL_TRY(sl_sliding_check_list(call, SL_SLIDING_STRIDES, count, 1));
    SL_TRY(sl_sliding_check_list(call, SL_SLIDING_DILATIONS, count, 1));
    SL_TRY(sl_sliding_check_list(call, SL_SLIDING_PADS, 2 * count, 0));
    const int64_t auto_pad = call->attr[SL_SLIDING_AUTO_PAD].integer;
    for (int i = 0; i < 2 * count; i++)
        if (auto_pad != SL_PAD_AS_GIVEN && sl_sliding_entry(call, SL_SLIDING_PADS, i, 0))
            return sl_fail(call->st, SL_INVALID_INPUT, "'pads' cannot go with 'auto_pad' %s",
                           sl_auto_pad_names[auto_pad]);
    for (int i = 0; i < count; i++) {
        if (sl_dim_known(call->symbols, taps[i]) && (taps[i] < 1 || taps[i] > INT32_MAX))
            return sl_fail(call->st, SL_INVALID_INPUT,
                           "the window is %s; expected 1 to %d taps on each axis",
                           sl_dims_text(call->symbols, taps, count).text, INT32_MAX);
        if (sl_dim_differ(call->symbols,
                          sl_sliding_entry(call, SL_SLIDING_KERNEL_SHAPE, i, taps[i]), taps[i]))
            return sl_fail(
                call->st, SL_INVALID_INPUT, "'kernel_shape' is %s, but the weights have %s",
                sl_dims_text(NULL, call->attr[SL_SLIDING_KERNEL_SHAPE].integers, count).text,
                sl_dims_text(call->symbols, taps, count).text);
    }
    return SL_OK;
}

static void pad_to_same(sl_symbols *s, sl_sliding_axis *axis, sl_dim reach, bool odd_one_before) {
    axis->out = sl_step_count(s, axis->in, axis->stride);
    sl_dim last = sl_dim_add(s, sl_dim_mul(s, sl_dim_sub(s, axis->out, 1), axis->stride), reach);
    sl_dim lacking = sl_dim_max(s, sl_dim_sub(s, sl_dim_add(s, last, 1), axis->in), 0);
    axis->before = sl_dim_div(s, sl_dim_add(s, lacking, odd_one_before), 2);
    axis->after = sl_dim_sub(s, lacking, axis->before);
}

static sl_dim windows(sl_symbols *s, sl_dim starts, int64_t stride) {
    return sl_dim_div(s, sl_dim_add(s, starts, stride - 1), stride);
}

static sl_code count_windows(const sl_call *call, int index, bool rounds_up,
                             sl_sliding_axis *axis) {
    sl_symbols *s = call->symbols;
    const int64_t auto_pad = call->attr[SL_SLIDING_AUTO_PAD].integer;
    const sl_dim reach = sl_sliding_reach(s, axis);
    if (auto_pad >= SL_PAD_SAME_UPPER) {
        pad_to_same(s, axis, reach, auto_pad == SL_PAD_SAME_LOWER);
        return SL_OK;
    }
    const sl_dim padded = sl_dim_add(s, axis->in, axis->before + axis->after);
    const sl_dim starts = sl_dim_sub(s, padded, reach);
    const sl_dim loose_starts = sl_dim_add(s, starts, rounds_up ? axis->stride - 1 : 0);
    if (sl_dim_known(s, loose_starts) && loose_starts < 1)
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "axis %d has size %s with its padding, but the window spans %s", index + 2,
                       sl_dim_text(s, padded).text, sl_dim_text(s, sl_dim_add(s, reach, 1)).text);
    axis->out = windows(s, starts, axis->stride);
    if (!rounds_up) return SL_OK;
    /* The window that rounding adds must start before the input ends. */
    const sl_dim within = sl_dim_min(s, loose_starts, sl_dim_add(s, axis->in, axis->before));
    axis->out = sl_dim_max(s, axis->out, windows(s, within, axis->stride));
    return SL_OK;
}

sl_code sl_sliding_read(const sl_call *call, const sl_tensor *x, const sl_dim taps[],
                        sl_sliding_axis out_axes[SL_SLIDING_AXES]) {
    const int count = x->rank - 2, unused = SL_SLIDING_AXES - count;
    SL_TRY(check_attributes(call, count, taps));
    for (int a = 0; a < unused; a++) out_axes[a] = SL_UNUSED_AXIS;
    for (int i = 0; i < count; i++)
        out_axes[unused + i] = (sl_sliding_axis){
            .in = x->shape[i + 2],
            .taps = taps[i],
            .stride = sl_sliding_entry(call, SL_SLIDING_STRIDES, i, 1),
            .dilation = sl_sliding_entry(call, SL_SLIDING_DILATIONS, i, 1),
            .before = sl_sliding_entry(call, SL_SLIDING_PADS, i, 0),
            .after = sl_sliding_entry(call, SL_SLIDING_PADS, count + i, 0),
        };
    return SL_OK;
}

sl_code sl_sliding_resolve(const sl_call *call, const sl_tensor *x, const sl_dim taps[],
                           bool rounds_up, sl_sliding_axis out_axes[SL_SLIDING_AXES]) {
    const int count = x->rank - 2;
    SL_TRY(sl_sliding_read(call, x, taps, out_axes));
    for (int i = 0; i < count; i++)
        SL_TRY(count_windows(call, i, rounds_up, &out_axes[SL_SLIDING_AXES - count + i]));
    return SL_OK;
}

sl_tensor sl_sliding_result(const sl_tensor *x, sl_dim channels,
                            const sl_sliding_axis axes[SL_SLIDING_AXES]) {
    sl_tensor y = {.dtype = x->dtype, .rank = x->rank, .shape = {x->shape[0], channels}};
    for (int a = 2; a < y.rank; a++) y.shape[a] = axes[SL_SLIDING_AXES + a - y.rank].out;
    return y;
}

sl_tensor sl_move_channels(const sl_tensor *x, bool to_last) {
    sl_tensor moved = *x;
    for (int a = 1; a < x->rank; a++) {
        const int last = sl_axis_with_channels_last(a, x->rank);
        moved.shape[to_last ? last : a] = x->shape[to_last ? a : last];
        moved.strides[to_last ? last : a] = x->strides[to_last ? a : last];
    }
    return moved;
}
