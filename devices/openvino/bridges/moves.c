/* The operators that move elements by their places, and those that make them from shapes alone. */
#include "devices/openvino/bridge.h"
#include "nodes/tensor/ops.h"
#include "nodes/tensor/shapes.h"

/* No axis is this long, so a larger step takes the same entries. */
static const int64_t longest_step = INT32_MAX / 2;

static void write_reshape(const sl_ov_step *s) { s->out[0] = sl_ov_as_output(s, s->in[0]); }

sl_ov_term sl_ov_transpose(sl_draft *g, sl_ov_term x, const int64_t perm[], int rank) {
    bool moves = false;
    for (int a = 0; a < rank; a++) moves |= perm[a] != a;
    if (moves)
        SL_OV_MOVE(x, x, sl_draft_with_list(g, SL_NODE(g, "Transpose", part), "perm", perm, rank));
    return x;
}

static void write_transpose(const sl_ov_step *s) {
    const int rank = s->call->in[0]->rank;
    int64_t perm[SL_MAX_RANK];
    for (int a = 0; a < rank; a++) perm[a] = sl_transpose_source(&s->call->attr[0], rank, a);
    s->out[0] = sl_ov_transpose(s->g, s->in[0], perm, rank);
}

static void write_expand(const sl_ov_step *s) {
    const int rank = s->call->out[0]->rank;
    const sl_wire shape = sl_ov_measures(s, sl_ov_output_size, 0, rank);
    SL_OV_MOVE(s->out[0], s->in[0], rank ? SL_NODE(s->g, "Expand", part, shape) : part);
}

static sl_dim repeats(const sl_call *call, int axis) {
    return sl_tensor_integer(call->in[1], axis);
}

static void write_tile(const sl_ov_step *s) {
    const int rank = s->call->out[0]->rank;
    const sl_wire times = sl_ov_measures(s, repeats, 0, rank);
    SL_OV_MOVE(s->out[0], s->in[0], rank ? SL_NODE(s->g, "Tile", part, times) : part);
}

static sl_wire join_halves(sl_draft *g, const sl_ov_term pieces[], int count, int axis, bool stack,
                           bool high) {
    sl_wire *wires = sl_draft_alloc(g, (size_t)count, sizeof *wires);
    if (!wires) return 0;
    for (int i = 0; i < count; i++) {
        wires[i] = high ? pieces[i].high : pieces[i].wire;
        if (stack) wires[i] = SL_NODE(g, "Unsqueeze", wires[i], SL_LIST(g, axis));
    }
    return sl_draft_with(g, sl_draft_node(g, "Concat", wires, count, 1), "axis", axis);
}

sl_ov_term sl_ov_concat(sl_draft *g, const sl_ov_term pieces[], int count, int axis, bool stack) {
    const sl_dtype dtype = pieces[0].dtype;
    return (sl_ov_term){dtype, join_halves(g, pieces, count, axis, stack, false),
                        dtype == SL_I64 ? join_halves(g, pieces, count, axis, stack, true) : 0};
}

static void write_concat(const sl_ov_step *s) {
    const sl_call *call = s->call;
    const int axis = sl_ov_axis(call->attr[0].integer, call->out[0]->rank);
    s->out[0] = sl_ov_concat(s->g, s->in, call->in_count, axis, call->node->op == &sl_op_stack);
}

static int split_axis(const sl_call *call) {
    return sl_ov_axis(call->attr[0].integer, call->in[0]->rank);
}

static sl_dim part_size(const sl_call *call, int part) {
    return call->out[part]->shape[split_axis(call)];
}

static void write_split(const sl_ov_step *s) {
    const int count = s->call->out_count;
    const sl_wire sizes = sl_ov_measures(s, part_size, 0, count);
    sl_ov_term first;
    SL_OV_MOVE(first, s->in[0],
               sl_draft_with(s->g, sl_draft_node(s->g, "Split", (sl_wire[]){part, sizes}, 2, count),
                             "axis", split_axis(s->call)));
    for (int i = 0; i < count; i++) SL_OV_MOVE(s->out[i], first, part + i);
}

static int64_t bounded_step(int64_t step) {
    return SL_MAX(-longest_step, SL_MIN(step, longest_step));
}

sl_dim sl_ov_slice_bound(sl_symbols *symbols, sl_dim size, const sl_cut *cut, bool end) {
    if (!end) return cut->first;
    const sl_dim span =
        sl_dim_mul(symbols, sl_dim_sub(symbols, cut->count, 1), bounded_step(cut->step));
    const sl_dim last = sl_dim_add(symbols, cut->first, span);
    return sl_dim_add(symbols, last, cut->step > 0 ? 1 : sl_dim_sub(symbols, -1, size));
}

sl_ov_term sl_ov_slice(sl_draft *g, sl_ov_term x, int axis, sl_wire start, sl_wire end,
                       int64_t step) {
    SL_OV_MOVE(
        x, x,
        SL_NODE(g, "Slice", part, start, end, SL_LIST(g, axis), SL_LIST(g, bounded_step(step))));
    return x;
}

/* `which` is twice the axis, and one more for the end. */
static sl_dim slice_bound(const sl_call *call, int which) {
    sl_slicing slicing;
    if (sl_slice_resolve(call, &slicing) != SL_OK) return 0;
    return sl_ov_slice_bound(call->symbols, call->in[0]->shape[which / 2], &slicing.cuts[which / 2],
                             which % 2);
}

static void write_slice(const sl_ov_step *s) {
    sl_slicing slicing = {0};
    s->g->failed |= sl_slice_resolve(s->call, &slicing) != SL_OK;
    sl_ov_term x = s->in[0];
    for (int a = 0; a < s->call->in[0]->rank; a++) {
        const sl_cut *cut = &slicing.cuts[a];
        if (cut->step == 1 && cut->count == s->call->in[0]->shape[a]) continue;
        x = sl_ov_slice(s->g, x, a, sl_ov_measures(s, slice_bound, 2 * a, 1),
                        sl_ov_measures(s, slice_bound, 2 * a + 1, 1), cut->step);
    }
    s->out[0] = slicing.dropped ? sl_ov_as_output(s, x) : x;
}

static const char *slice_declines(const sl_device *device, const sl_node *node) {
    const sl_value *steps = node->in[4];
    if (steps && !sl_value_constant(steps)) return "its steps depend on a request's shape";
    return sl_ov_declines(device, node);
}

#define MOVE(name, write)                                                                          \
    { &sl_op_##name, SL_OV_TYPES, .declines = sl_ov_declines, SL_OV_HOW(write) }

const sl_bridge sl_ov_moves[] = {
    MOVE(identity, write_reshape),
    MOVE(reshape, write_reshape),
    MOVE(flatten, write_reshape),
    MOVE(squeeze, write_reshape),
    MOVE(unsqueeze, write_reshape),
    MOVE(transpose, write_transpose),
    MOVE(expand, write_expand),
    MOVE(tile, write_tile),
    MOVE(concat, write_concat),
    MOVE(stack, write_concat),
    MOVE(split, write_split),
    {&sl_op_slice, SL_OV_TYPES, 0, "constant steps", slice_declines, SL_OV_HOW(write_slice)},
    {&sl_op_range, SL_TYPE(SL_I64), .on_host = true},
    {&sl_op_constant_of_shape, SL_OV_TYPES, .on_host = true},
    {0},
};
