/* The operators that pick by index. The device reads an index's lower half and stays within the
 * data whatever that is; the host then sees to it that the whole index was in range. */
#include "devices/openvino/bridge.h"
#include "nodes/nn/lookup_sum.h"
#include "nodes/nn/ops.h"
#include "nodes/tensor/gather.h"
#include "nodes/tensor/ops.h"

enum { X, INDICES };

typedef struct {
    int axis;
    int64_t size;
    bool ids; /* none counts from the end */
    bool padded;
    int64_t padding;
} choice;

/* Looks at every `stride`-th index from `first` on. */
static sl_code check_range(const sl_tensor *indices, int first, int stride, choice c,
                           sl_status *st) {
    const int64_t low = c.ids ? 0 : -c.size, count = sl_tensor_count(indices);
    for (int64_t at = first; at < count; at += stride) {
        const int64_t index = sl_tensor_integer(indices, at);
        if ((index >= low && index < c.size) || (c.padded && index == c.padding)) continue;
        return sl_refuse_index(st, c.ids, index, c.axis, c.size);
    }
    return SL_OK;
}

static choice choice_of(const sl_call *call) {
    const sl_attr *first = &call->attr[0];
    if (call->node->op == &sl_op_lookup_table)
        return (choice){0, call->in[X]->shape[0], true, first->given, first->integer};
    const int axis = sl_ov_axis(first->integer, call->in[X]->rank);
    return (choice){axis, call->in[X]->shape[axis]};
}

static sl_code check_axis(const sl_call *call) {
    return check_range(call->in[INDICES], 0, 1, choice_of(call), call->st);
}

/* OpenVINO's Gather gives zeros for an index out of range. */
static sl_ov_term gather(sl_draft *g, sl_ov_term x, int rank, sl_ov_term ids, choice c) {
    sl_ov_term y;
    SL_OV_MOVE(y, x, sl_draft_with(g, SL_NODE(g, "Gather", part, ids.wire), "axis", c.axis));
    if (!c.padded || !sl_dtype_holds(ids.dtype, c.padding)) return y;
    sl_wire blank = sl_ov_equal(g, ids, sl_ov_number(g, ids.dtype, c.padding));
    for (int a = 1; a < rank; a++) blank = SL_NODE(g, "Unsqueeze", blank, SL_LIST(g, -1));
    return sl_ov_where(g, blank, sl_ov_number(g, x.dtype, 0), y);
}

static void write_gather(const sl_ov_step *s) {
    s->out[0] = gather(s->g, s->in[X], s->call->in[X]->rank, s->in[INDICES], choice_of(s->call));
}

static const char *lookup_declines(const sl_device *device, const sl_node *node) {
    return (node->attr[0].given ? sl_ov_declines_counting : sl_ov_declines)(device, node);
}

/* The indices from 0 up, within `count` axes of the data from `first` on. */
static sl_wire within(const sl_ov_step *s, int first, int count) {
    sl_draft *g = s->g;
    const sl_wire index = s->in[INDICES].wire, zero = sl_draft_integer(g, 0);
    const sl_wire size =
        sl_draft_cast(g, sl_ov_measures(s, sl_ov_input_size, first, count), SL_I32);
    const sl_wire ahead =
        sl_ov_pick(g, SL_NODE(g, "Less", index, zero), SL_NODE(g, "Add", index, size), index);
    const sl_wire fits = SL_NODE(g, "And", SL_NODE(g, "GreaterOrEqual", ahead, zero),
                                 SL_NODE(g, "Less", ahead, size));
    return sl_ov_pick(g, fits, ahead, zero);
}

static void write_gather_elements(const sl_ov_step *s) {
    sl_draft *g = s->g;
    const int axis = choice_of(s->call).axis;
    sl_ov_term x = s->in[X];
    for (int a = 0; a < s->call->in[X]->rank; a++)
        if (a != axis && s->call->in[X]->shape[a] != s->call->out[0]->shape[a])
            x = sl_ov_slice(g, x, a, SL_LIST(g, 0), sl_ov_measures(s, sl_ov_output_size, a, 1), 1);
    const sl_wire indices = within(s, axis, 1);
    SL_OV_MOVE(s->out[0], x,
               sl_draft_with(g, SL_NODE(g, "GatherElements", part, indices), "axis", axis));
}

static int tuple_depth(const sl_call *call) {
    return (int)call->in[INDICES]->shape[call->in[INDICES]->rank - 1];
}

static void write_gather_nd(const sl_ov_step *s) {
    const int batch = (int)s->call->attr[0].integer;
    const sl_wire indices = within(s, batch, tuple_depth(s->call));
    SL_OV_MOVE(s->out[0], s->in[X],
               sl_draft_with(s->g, SL_NODE(s->g, "GatherND", part, indices), "batch_dims", batch));
}

static sl_code check_tuples(const sl_call *call) {
    for (int d = 0, depth = tuple_depth(call); d < depth; d++) {
        const int axis = (int)call->attr[0].integer + d;
        SL_TRY(check_range(call->in[INDICES], d, depth, (choice){axis, call->in[X]->shape[axis]},
                           call->st));
    }
    return SL_OK;
}

static choice term_choice(const sl_term *term, const sl_tensor *table) {
    return (choice){0, table->shape[0], term->kind != SL_TERM_GATHER,
                    term->kind == SL_TERM_PADDED_IDS, term->padding};
}

static void write_lookup_sum(const sl_ov_step *s) {
    const sl_call *call = s->call;
    int count, at = SL_LOOKUP_SUM_FIRST;
    const sl_term *terms = sl_lookup_sum_terms(call->attr, &count);
    for (int t = 0; t < count; t++, at++) {
        sl_ov_term next = s->in[at];
        if (terms[t].kind != SL_TERM_DENSE) {
            next = gather(s->g, next, 2, s->in[at + 1], term_choice(&terms[t], call->in[at]));
            at++;
        }
        s->out[0] = t ? sl_ov_add(s->g, s->out[0], next) : next;
    }
    const int rank = call->out[0]->rank;
    if (call->in[SL_LOOKUP_SUM_GAIN])
        s->out[0].wire = sl_ov_layer_norm(
            s->g, s->out[0].wire, rank - 1, rank, call->attr[SL_LOOKUP_SUM_EPSILON].real,
            s->in[SL_LOOKUP_SUM_GAIN].wire, s->in[SL_LOOKUP_SUM_BIAS].wire);
}

static sl_code check_lookup_sum(const sl_call *call) {
    int count, at = SL_LOOKUP_SUM_FIRST;
    const sl_term *terms = sl_lookup_sum_terms(call->attr, &count);
    for (const sl_term *term = terms; term < terms + count; term++, at++) {
        if (term->kind == SL_TERM_DENSE) continue;
        const choice c = term_choice(term, call->in[at++]);
        if (check_range(call->in[at], 0, 1, c, call->st) != SL_OK)
            return sl_context(call->st, "node '%.*s'", (int)term->name_bytes,
                              call->attr[SL_LOOKUP_SUM_NAMES].text + term->name_at);
    }
    return SL_OK;
}

static const char *lookup_sum_declines(const sl_device *device, const sl_node *node) {
    int count;
    const sl_term *terms = sl_lookup_sum_terms(node->attr, &count);
    for (int t = 0; t < count; t++)
        if (terms[t].kind == SL_TERM_PADDED_IDS) return sl_ov_declines_counting(device, node);
    return sl_ov_declines(device, node);
}

#define PICK(name, declines, write, check)                                                         \
    { &sl_op_##name, SL_OV_TYPES, SL_INDICES, NULL, declines, SL_OV_HOW(write, check) }

const sl_bridge sl_ov_picks[] = {
    PICK(lookup_table, lookup_declines, write_gather, check_axis),
    PICK(gather, sl_ov_declines, write_gather, check_axis),
    PICK(gather_elements, sl_ov_declines_counting, write_gather_elements, check_axis),
    PICK(gather_nd, sl_ov_declines_counting, write_gather_nd, check_tuples),
    {&sl_op_lookup_sum, SL_TYPE(SL_F32), SL_INDICES, NULL, lookup_sum_declines,
     SL_OV_HOW(write_lookup_sum, check_lookup_sum)},
    {0},
};
