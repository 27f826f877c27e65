#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "engine/graph.h"
#include "nodes/tensor/common.h"

enum { X, SIZES };
enum { AXIS, PARTS };

static const sl_port inputs[] = {
    SL_DATA_PORT("x"),
    {"sizes", SL_INDICES, SL_PORT_PARAMETER | SL_PORT_OPTIONAL, "split"},
    {0},
};
static const sl_port outputs[] = {{.name = "part", .flags = SL_PORT_T | SL_PORT_MANY}, {0}};
static const sl_attribute attributes[] = {
    {"axis", SL_ATTR_INTEGER, "The axis to cut."},
    {"parts", SL_ATTR_INTEGER, "How many equal parts; the last is smaller if they do not fit.",
     .onnx = "num_outputs"},
    {0},
};

static int count_outputs(const sl_node *node) {
    int64_t count = node->attr[PARTS].integer;
    const sl_value *sizes = node->in_count > SIZES ? node->in[SIZES] : NULL;
    if (sizes && sizes->tensor.rank == 1) count = sizes->tensor.shape[0];
    return count > 0 ? (int)SL_MIN(count, INT_MAX) : 0;
}

static sl_code retype(sl_call *call) {
    const sl_attr *parts = &call->attr[PARTS];
    if (parts->given && call->in[SIZES])
        return sl_fail(call->st, SL_INVALID_INPUT, "give either 'parts' or 'sizes', not both");
    if (parts->given && parts->integer != call->out_count)
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "'parts' is %" PRId64 ", but the node has %d outputs", parts->integer,
                       call->out_count);
    return SL_OK;
}

static sl_code cut_by_sizes(sl_call *call, int axis) {
    sl_symbols *symbols = call->symbols;
    const sl_tensor *sizes = call->in[SIZES];
    if (sizes->rank > 1 || sl_tensor_count(sizes) != call->out_count)
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "'sizes' has shape %s; expected [%d], a size for each output",
                       sl_shape_text(symbols, sizes).text, call->out_count);
    sl_dim total = 0, whole = call->in[X]->shape[axis];
    for (int i = 0; i < call->out_count; i++) {
        sl_dim size = sl_tensor_integer(sizes, i);
        if (sl_dim_known(symbols, size) && size < 0)
            return sl_fail(call->st, SL_INVALID_INPUT,
                           "'sizes' holds %" PRId64 "; expected no negative number", size);
        call->out[i]->shape[axis] = size;
        total = sl_dim_add(symbols, total, size);
    }
    if (!sl_dim_differ(symbols, total, whole)) return SL_OK;
    return sl_fail(call->st, SL_INVALID_INPUT,
                   "'sizes' adds up to %" PRId64 ", but axis %d has size %" PRId64, total, axis,
                   whole);
}

sl_code sl_split_evenly(const sl_call *call, int axis, int parts, bool round_up, sl_dim *out_size,
                        sl_dim *out_last) {
    sl_symbols *symbols = call->symbols;
    sl_dim whole = call->in[X]->shape[axis];
    sl_dim size =
        round_up ? sl_step_count(symbols, whole, parts) : sl_dim_div(symbols, whole, parts);
    sl_dim last =
        round_up ? sl_dim_sub(symbols, whole, sl_dim_mul(symbols, size, parts - 1)) : size;
    *out_size = size;
    *out_last = last;
    if (sl_dim_known(symbols, whole) && (last < 0 || size * (parts - 1) + last != whole))
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "cannot cut axis %d of size %" PRId64 " into %d equal parts; give 'sizes'",
                       axis, whole, parts);
    return SL_OK;
}

static sl_code cut_evenly(sl_call *call, int axis) {
    int parts = call->out_count;
    sl_dim size, last;
    SL_TRY(sl_split_evenly(call, axis, parts, call->attr[PARTS].given, &size, &last));
    for (int i = 0; i < parts; i++) call->out[i]->shape[axis] = i + 1 < parts ? size : last;
    return SL_OK;
}

static sl_code reshape(sl_call *call) {
    const sl_tensor *x = call->in[X];
    int axis;
    SL_TRY(sl_call_axis(call, call->attr[AXIS].integer, x->rank, &axis));
    for (int i = 0; i < call->out_count; i++) {
        call->out[i]->rank = x->rank;
        memcpy(call->out[i]->shape, x->shape, sizeof x->shape);
    }
    return call->in[SIZES] ? cut_by_sizes(call, axis) : cut_evenly(call, axis);
}

/* Once reshape has accepted it. */
static int cut_axis(const sl_call *call) {
    int axis = (int)call->attr[AXIS].integer;
    return axis < 0 ? axis + call->in[X]->rank : axis;
}

static int map_axis(const sl_call *call, int input, int axis) {
    bool whole = call->out_count == 1 && call->out[0]->shape[axis] == call->in[X]->shape[axis];
    return input == X && (axis != cut_axis(call) || whole) ? axis : SL_AXIS_MIXED;
}

static void hand_out(sl_call *call, bool copy) {
    int axis = cut_axis(call);
    int64_t first = 0;
    for (int i = 0; i < call->out_count; i++) {
        sl_tensor part = sl_narrow(call->in[X], axis, first, call->out[i]->shape[axis]);
        if (copy)
            sl_move_elements(call, call->out[i], &part);
        else
            sl_show_view(call->out[i], &part);
        first += part.shape[axis];
    }
}

static bool view(sl_call *call) {
    hand_out(call, false);
    return true;
}

static sl_code run(sl_call *call) {
    hand_out(call, true);
    return SL_OK;
}

const sl_op sl_op_split = {
    .name = "split",
    .summary = "Cuts a tensor along an axis into outputs 0, 1 and so on.",
    .onnx = "Split",
    .inputs = inputs,
    .outputs = outputs,
    .attributes = attributes,
    .flags = SL_OP_MOVES,
    .count_outputs = count_outputs,
    .retype = retype,
    .reshape = reshape,
    .map_axis = map_axis,
    .view = view,
    .run = run,
};
