#include "nodes/spatial/sliding.h"

#include <inttypes.h>

#include "engine/graph.h"
#include "nodes/tensor/common.h"

enum { NOT_SET, VALID, SAME_UPPER, SAME_LOWER };

const char *const sl_auto_pad_names[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL};

static sl_code check_list(const sl_call *call, int attribute, int count, int64_t least) {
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

static int64_t entry(const sl_call *call, int attribute, int index, int64_t preset) {
    return call->attr[attribute].count ? call->attr[attribute].integers[index] : preset;
}

static sl_code check_attributes(const sl_call *call, int count, const sl_dim taps[]) {
    SL_TRY(check_list(call, SL_SLIDING_KERNEL_SHAPE, count, 1));
    SL_TRY(check_list(call, SL_SLIDING_STRIDES, count, 1));
    SL_TRY(check_list(call, SL_SLIDING_DILATIONS, count, 1));
    SL_TRY(check_list(call, SL_SLIDING_PADS, 2 * count, 0));
    const int64_t auto_pad = call->attr[SL_SLIDING_AUTO_PAD].integer;
    for (int i = 0; i < 2 * count; i++)
        if (auto_pad != NOT_SET && entry(call, SL_SLIDING_PADS, i, 0))
            return sl_fail(call->st, SL_INVALID_INPUT, "'pads' cannot go with 'auto_pad' %s",
                           sl_auto_pad_names[auto_pad]);
    for (int i = 0; i < count; i++) {
        if (sl_dim_known(call->symbols, taps[i]) && (taps[i] < 1 || taps[i] > INT32_MAX))
            return sl_fail(call->st, SL_INVALID_INPUT,
                           "the window is %s; expected 1 to %d taps on each axis",
                           sl_dims_text(call->symbols, taps, count).text, INT32_MAX);
        if (sl_dim_differ(call->symbols, entry(call, SL_SLIDING_KERNEL_SHAPE, i, taps[i]), taps[i]))
            return sl_fail(
                call->st, SL_INVALID_INPUT, "'kernel_shape' is %s, but the weights have %s",
                sl_dims_text(NULL, call->attr[SL_SLIDING_KERNEL_SHAPE].integers, count).text,
                sl_dims_text(call->symbols, taps, count).text);
    }
    return SL_OK;
}

/* `reach` is from a window's first tap to its last. */
static void pad_to_same(sl_symbols *s, sl_sliding_axis *axis, sl_dim reach, bool odd_one_before) {
    axis->out = sl_step_count(s, axis->in, axis->stride);
    sl_dim last = sl_dim_add(s, sl_dim_mul(s, sl_dim_sub(s, axis->out, 1), axis->stride), reach);
    sl_dim lacking = sl_dim_max(s, sl_dim_sub(s, sl_dim_add(s, last, 1), axis->in), 0);
    axis->before = sl_dim_div(s, sl_dim_add(s, lacking, odd_one_before), 2);
}

static sl_code resolve_axis(const sl_call *call, int index, int count, sl_sliding_axis *axis) {
    sl_symbols *s = call->symbols;
    const int64_t auto_pad = call->attr[SL_SLIDING_AUTO_PAD].integer;
    axis->stride = entry(call, SL_SLIDING_STRIDES, index, 1);
    axis->dilation = entry(call, SL_SLIDING_DILATIONS, index, 1);
    sl_dim reach = sl_dim_mul(s, sl_dim_sub(s, axis->taps, 1), axis->dilation);
    if (auto_pad == SAME_UPPER || auto_pad == SAME_LOWER) {
        pad_to_same(s, axis, reach, auto_pad == SAME_LOWER);
        return SL_OK;
    }
    axis->before = entry(call, SL_SLIDING_PADS, index, 0);
    sl_dim padded =
        sl_dim_add(s, axis->in, axis->before + entry(call, SL_SLIDING_PADS, count + index, 0));
    sl_dim starts = sl_dim_sub(s, padded, reach);
    if (sl_dim_known(s, starts) && starts < 1)
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "axis %d has size %s with its padding, but the window spans %s", index + 2,
                       sl_dim_text(s, padded).text, sl_dim_text(s, sl_dim_add(s, reach, 1)).text);
    axis->out = sl_dim_div(s, sl_dim_add(s, starts, axis->stride - 1), axis->stride);
    return SL_OK;
}

sl_code sl_sliding_resolve(const sl_call *call, const sl_tensor *x, const sl_dim taps[],
                           sl_sliding_axis out_axes[SL_SLIDING_AXES]) {
    const int count = x->rank - 2, unused = SL_SLIDING_AXES - count;
    SL_TRY(check_attributes(call, count, taps));
    for (int a = 0; a < unused; a++) out_axes[a] = (sl_sliding_axis){1, 1, 1, 1, 1, 0};
    for (int i = 0; i < count; i++) {
        out_axes[unused + i] = (sl_sliding_axis){.in = x->shape[i + 2], .taps = taps[i]};
        SL_TRY(resolve_axis(call, i, count, &out_axes[unused + i]));
    }
    return SL_OK;
}
