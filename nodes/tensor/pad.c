#include <inttypes.h>

#include "nodes/tensor/common.h"

enum { X, PADS, CONSTANT_VALUE, AXES };
enum { MODE, VALUE };
enum { CONSTANT, REFLECT, EDGE, WRAP };

static const sl_port inputs[] = {
    SL_DATA_PORT("x"),
    SL_LIST_PORT("pads", 0),
    {"constant_value", SL_ANY_TYPE, SL_PORT_T | SL_PORT_OPTIONAL},
    SL_LIST_PORT("axes", SL_PORT_OPTIONAL),
    {0},
};
static const char *const modes[] = {"constant", "reflect", "edge", "wrap", NULL};
static const sl_attribute attributes[] = {
    {"mode", SL_ATTR_CHOICE,
     "Pads with one value, a mirror image without the edge, the edge itself, or the other end.",
     .choices = modes},
    {"value", SL_ATTR_REAL, "The number to pad with, in place of the input constant_value."},
    {0},
};

/* What is added at the two ends of each axis. A negative number removes entries. */
typedef struct {
    sl_dim before[SL_MAX_RANK], after[SL_MAX_RANK];
    bool known; /* which axes they are for */
} margins;

static sl_code read_margins(const sl_call *call, margins *out) {
    const sl_tensor *pads = call->in[PADS];
    const int rank = call->in[X]->rank;
    sl_list axes;
    SL_TRY(sl_list_read(call, AXES, &axes));
    for (; !call->in[AXES] && axes.count < rank; axes.count++) axes.at[axes.count] = axes.count;
    *out = (margins){.known = sl_list_known(call, &axes)};
    if (pads->rank != 1 || pads->shape[0] != 2 * (int64_t)axes.count)
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "'pads' has shape %s; expected %d numbers: what goes before each axis, then "
                       "what goes after each",
                       sl_shape_text(call->symbols, pads).text, 2 * axes.count);
    if (!out->known) return SL_OK;
    unsigned set;
    SL_TRY(sl_resolve_axes(call, "axes", axes.at, axes.count, rank, axes.at, &set));
    for (int i = 0; i < axes.count; i++) {
        out->before[axes.at[i]] = sl_tensor_integer(pads, i);
        out->after[axes.at[i]] = sl_tensor_integer(pads, axes.count + i);
    }
    return SL_OK;
}

static sl_code retype(sl_call *call) {
    const sl_dtype dtype = call->in[X]->dtype;
    const double value = call->attr[VALUE].real;
    if (!call->attr[VALUE].given) return SL_OK;
    if (call->in[CONSTANT_VALUE])
        return sl_fail(call->st, SL_INVALID_INPUT, "give 'value' or 'constant_value', not both");
    if (sl_dtype_in(dtype, SL_FLOATS)) return SL_OK;
    double room;
    if (!sl_dtype_in(dtype, SL_TEXTS)) {
        sl_store_real(dtype, &room, 0, value);
        if (sl_load_real(dtype, &room, 0) == value) return SL_OK;
    }
    return sl_fail(call->st, SL_INVALID_INPUT, "'value' is %g, which %s cannot hold", value,
                   sl_dtype_name(dtype));
}

/* The entries of an axis that negative margins leave; negative if they remove more than all. */
static sl_dim remaining(sl_symbols *s, sl_dim size, sl_dim before, sl_dim after) {
    return sl_dim_add(s, sl_dim_add(s, size, sl_dim_min(s, before, 0)), sl_dim_min(s, after, 0));
}

static sl_code size_axis(const sl_call *call, const margins *m, int axis, sl_dim *out_size) {
    sl_symbols *s = call->symbols;
    const sl_dim size = call->in[X]->shape[axis], ends[] = {m->before[axis], m->after[axis]};
    *out_size = sl_dim_add(s, size, sl_dim_add(s, ends[0], ends[1]));
    if (sl_dim_known(s, *out_size) && *out_size < 0)
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "pads of %s remove more than the %s entries of axis %d",
                       sl_dims_text(s, ends, 2).text, sl_dim_text(s, size).text, axis);
    sl_dim left = remaining(s, size, ends[0], ends[1]);
    if (call->attr[MODE].integer != CONSTANT && sl_dim_known(s, left) && left < 1 &&
        sl_dim_differ(s, *out_size, 0))
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "axis %d has no entries left for mode %s to repeat", axis,
                       modes[call->attr[MODE].integer]);
    return SL_OK;
}

static sl_code reshape(sl_call *call) {
    const sl_tensor *value = call->in[CONSTANT_VALUE];
    sl_symbols *s = call->symbols;
    if (value && sl_dim_differ(s, sl_dim_product(s, value->shape, value->rank), 1))
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "'constant_value' has shape %s; expected one value",
                       sl_shape_text(s, value).text);
    margins m;
    SL_TRY(read_margins(call, &m));
    if (!m.known) return sl_leave_rank_unknown(call);
    sl_tensor y = *call->in[X];
    for (int a = 0; a < y.rank; a++) SL_TRY(size_axis(call, &m, a, &y.shape[a]));
    return sl_give_shape(call, &y);
}

static int map_axis(const sl_call *call, int input, int axis) {
    margins m;
    if (input != X || read_margins(call, &m) != SL_OK || !m.known) return SL_AXIS_MIXED;
    return m.before[axis] == 0 && m.after[axis] == 0 ? axis : SL_AXIS_MIXED;
}

/* An axis of `y`, of which entries first..end-1 are filled. */
typedef struct {
    const sl_call *call;
    sl_tensor y;
    int axis;
    int64_t first, end;
} growth;

/* Fills `count` more entries after the end, from entries `from`, from + step and so on. */
static void extend(growth *g, int64_t count, int64_t from, int64_t step) {
    sl_tensor to = sl_narrow(&g->y, g->axis, g->end, count);
    sl_tensor source = sl_narrow(&g->y, g->axis, from, count);
    source.strides[g->axis] *= step;
    sl_move_elements(g->call, &to, &source);
    g->end += count;
}

static void fill(const sl_call *call, const sl_tensor *part) {
    const sl_tensor *given = call->in[CONSTANT_VALUE];
    sl_tensor value = sl_tensor_shaped(part->dtype, part->rank, part->shape);
    double room;
    value.data = given ? given->data : (void *)sl_blank_element(part->dtype);
    if (call->attr[VALUE].given) {
        sl_store_real(part->dtype, &room, 0, call->attr[VALUE].real);
        value.data = &room;
    }
    for (int a = 0; a < value.rank; a++) value.strides[a] = 0;
    sl_move_elements(call, part, &value);
}

static void fill_to_the_end(growth g) {
    const int64_t size = g.y.shape[g.axis], kept = g.end - g.first;
    const int64_t mode = g.call->attr[MODE].integer;
    if (g.end == size) return;
    if (mode == CONSTANT) {
        sl_tensor rest = sl_narrow(&g.y, g.axis, g.end, size - g.end);
        fill(g.call, &rest);
        return;
    }
    if (mode == EDGE || kept < 2) {
        extend(&g, size - g.end, g.end - 1, 0);
        return;
    }
    if (mode == REFLECT) extend(&g, SL_MIN(kept - 1, size - g.end), g.end - 2, -1);
    /* From here on the entries repeat, so each copy may take all whole periods so far. */
    const int64_t period = mode == WRAP ? kept : 2 * (kept - 1);
    while (g.end < size) {
        int64_t back = (g.end - g.first) / period * period;
        extend(&g, SL_MIN(back, size - g.end), g.end - back, 1);
    }
}

static growth mirrored(growth g) {
    const int64_t size = g.y.shape[g.axis], first = g.first;
    g.y.data = sl_element_at(&g.y, (size - 1) * g.y.strides[g.axis]);
    g.y.strides[g.axis] *= -1;
    g.first = size - g.end;
    g.end = size - first;
    return g;
}

/* Copies what stays of x, and then widens it one axis after another, which fills the corners. */
static sl_code run(sl_call *call) {
    const sl_tensor *y = call->out[0];
    margins m;
    SL_TRY(read_margins(call, &m));
    sl_tensor kept = *call->in[X], filled = *y;
    for (int a = 0; a < y->rank; a++) {
        int64_t left = remaining(NULL, kept.shape[a], m.before[a], m.after[a]);
        if (left < 1) {
            fill(call, y);
            return SL_OK;
        }
        kept = sl_narrow(&kept, a, -SL_MIN(m.before[a], 0), left);
        filled = sl_narrow(&filled, a, SL_MAX(m.before[a], 0), left);
    }
    sl_move_elements(call, &filled, &kept);
    for (int a = y->rank - 1; a >= 0; a--) {
        const int64_t first = SL_MAX(m.before[a], 0);
        if (y->shape[a] == kept.shape[a]) continue;
        filled = sl_narrow(&filled, a, -first, y->shape[a]);
        growth g = {call, filled, a, first, first + kept.shape[a]};
        fill_to_the_end(g);
        fill_to_the_end(mirrored(g));
    }
    return SL_OK;
}

const sl_op sl_op_pad = {
    .name = "pad",
    .summary = "Adds entries at the ends of axes, or removes them: pads holds a number for the "
               "start of each axis, then one for the end of each.",
    .onnx = "Pad",
    .inputs = inputs,
    .outputs = sl_data_output,
    .attributes = attributes,
    .flags = SL_OP_MOVES,
    .retype = retype,
    .reshape = reshape,
    .map_axis = map_axis,
    .run = run,
};
