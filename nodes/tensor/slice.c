#include "nodes/tensor/common.h"

enum { X, STARTS, ENDS, AXES, STEPS, PORTS };

static const sl_port inputs[] = {
    SL_DATA_PORT("x"),
    SL_LIST_PORT("starts", 0),
    SL_LIST_PORT("ends", 0),
    SL_LIST_PORT("axes", SL_PORT_OPTIONAL),
    SL_LIST_PORT("steps", SL_PORT_OPTIONAL),
    {0},
};
static const sl_attribute attributes[] = {
    {"drop_axes", SL_ATTR_INTEGERS, "Axes that are sliced to size 1 and then removed."},
    {0},
};

/* Makes a bound count from the start of an axis of `size`, and keeps it within low..high. */
static sl_dim place(sl_symbols *symbols, sl_dim bound, sl_dim size, sl_dim low, sl_dim high) {
    if (sl_dim_known(symbols, bound) && !sl_dim_known(symbols, size)) {
        /* Exporters write "to the end" as the largest int32 or int64. */
        if (bound >= INT32_MAX) return high;
        if (bound <= -INT32_MAX) return sl_dim_min(symbols, low, high);
    }
    if (!sl_dim_never_negative(symbols, bound)) {
        /* 1 for a negative bound and else 0, whether or not its sign is known yet. */
        sl_dim negative =
            sl_dim_sub(symbols, 0, sl_dim_max(symbols, sl_dim_min(symbols, bound, 0), -1));
        bound = sl_dim_add(symbols, bound, sl_dim_mul(symbols, size, negative));
    }
    return sl_dim_min(symbols, sl_dim_max(symbols, bound, low), high);
}

static sl_cut cut_axis(sl_symbols *symbols, sl_dim size, sl_dim start, sl_dim end, sl_dim step) {
    if (!sl_dim_known(symbols, step)) return (sl_cut){0, step, sl_dim_fresh(symbols, "slice")};
    if (step > 0) {
        sl_dim first = place(symbols, start, size, 0, size);
        sl_dim span = sl_dim_sub(symbols, place(symbols, end, size, 0, size), first);
        return (sl_cut){first, step, sl_step_count(symbols, span, step)};
    }
    sl_dim last = sl_dim_sub(symbols, size, 1), first = place(symbols, start, size, 0, last);
    sl_dim span = sl_dim_sub(symbols, first, place(symbols, end, size, -1, last));
    return (sl_cut){first, step, sl_step_count(symbols, span, -SL_MAX(step, -INT64_MAX))};
}

/* Reads the parameters, by port, and fills in those that are left out. */
static sl_code read_lists(const sl_call *call, sl_list lists[PORTS]) {
    for (int port = STARTS; port < PORTS; port++) {
        SL_TRY(sl_list_read(call, port, &lists[port]));
        if (call->in[port] && lists[port].count != lists[STARTS].count)
            return sl_fail(call->st, SL_INVALID_INPUT,
                           "'%s' has %d numbers and 'starts' has %d; expected equally many",
                           inputs[port].name, lists[port].count, lists[STARTS].count);
        for (; lists[port].count < lists[STARTS].count; lists[port].count++)
            lists[port].at[lists[port].count] = port == AXES ? lists[port].count : 1;
    }
    return SL_OK;
}

sl_code sl_slice_resolve(const sl_call *call, sl_slicing *out) {
    const sl_tensor *x = call->in[X];
    sl_list lists[PORTS], *axes = &lists[AXES];
    SL_TRY(read_lists(call, lists));
    *out = (sl_slicing){.known = sl_list_known(call, axes)};
    if (!out->known) return SL_OK;
    unsigned sliced;
    SL_TRY(sl_resolve_axes(call, "axes", axes->at, axes->count, x->rank, axes->at, &sliced));
    for (int a = 0; a < x->rank; a++) out->cuts[a] = (sl_cut){0, 1, x->shape[a]};
    for (int i = 0; i < axes->count; i++) {
        if (lists[STEPS].at[i] == 0)
            return sl_fail(call->st, SL_INVALID_INPUT, "'steps' holds 0; a step must move");
        out->cuts[axes->at[i]] = cut_axis(call->symbols, x->shape[axes->at[i]], lists[STARTS].at[i],
                                          lists[ENDS].at[i], lists[STEPS].at[i]);
    }
    const sl_attr *drop = &call->attr[0];
    SL_TRY(sl_resolve_axes(call, "drop_axes", drop->integers, drop->count, x->rank, axes->at,
                           &out->dropped));
    if (!(out->dropped & ~sliced)) return SL_OK;
    return sl_fail(call->st, SL_INVALID_INPUT, "'drop_axes' names axis %d, which is not sliced",
                   __builtin_ctz(out->dropped & ~sliced));
}

static sl_code reshape(sl_call *call) {
    sl_slicing s;
    SL_TRY(sl_slice_resolve(call, &s));
    if (!s.known) return sl_leave_rank_unknown(call);
    sl_tensor y = *call->in[X];
    for (int a = 0; a < y.rank; a++) y.shape[a] = s.cuts[a].count;
    SL_TRY(sl_drop_axes(call, &y, s.dropped));
    return sl_give_shape(call, &y);
}

static int map_axis(const sl_call *call, int input, int axis) {
    sl_slicing s;
    if (input != X || sl_slice_resolve(call, &s) != SL_OK || !s.known) return SL_AXIS_MIXED;
    const sl_cut *c = &s.cuts[axis];
    if (c->step != 1 || c->count != call->in[X]->shape[axis] || s.dropped >> axis & 1)
        return SL_AXIS_MIXED;
    return axis - __builtin_popcount(s.dropped & ((1u << axis) - 1));
}

static bool view(sl_call *call) {
    sl_slicing s;
    if (sl_slice_resolve(call, &s) != SL_OK) return false;
    sl_tensor y = *call->in[X];
    for (int a = 0; a < y.rank; a++) {
        y = sl_narrow(&y, a, s.cuts[a].first, s.cuts[a].count);
        if (s.cuts[a].count > 1) y.strides[a] *= s.cuts[a].step; /* else it may be huge */
    }
    if (sl_drop_axes(call, &y, s.dropped) != SL_OK) return false;
    sl_show_view(call->out[0], &y);
    return true;
}

const sl_op sl_op_slice = {
    .name = "slice",
    .summary = "Takes a range of entries, forwards or backwards, from each of the named axes.",
    .onnx = "Slice",
    .inputs = inputs,
    .outputs = sl_data_output,
    .attributes = attributes,
    .flags = SL_OP_MOVES,
    .reshape = reshape,
    .map_axis = map_axis,
    .view = view,
    .run = sl_copy_view,
};
