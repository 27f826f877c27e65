/* regroup, as the slices, element-wise operators and join that it was made of. */
#include "devices/openvino/bridge.h"
#include "nodes/tensor/ops.h"
#include "nodes/tensor/regroup.h"

static int piece_count(const sl_attr attr[]) {
    return attr[SL_REGROUP_CUTS].count / (int)(sizeof(sl_cut) / sizeof(sl_dim));
}

/* NULL if the piece stays as it is. */
static const sl_piece_step *step_of(const sl_attr attr[], int piece) {
    const sl_piece_step *steps = (const sl_piece_step *)attr[SL_REGROUP_STEPS].integers;
    return attr[SL_REGROUP_STEPS].count && steps[piece].op ? &steps[piece] : NULL;
}

static const sl_bridge *bridge_of(const sl_op *op) {
    const sl_device elementwise = {.bridges = (const sl_bridge *const[]){sl_ov_elementwise, NULL}};
    return sl_device_bridge(&elementwise, op);
}

/* `which` is twice the piece, and one more for the end. */
static sl_dim piece_bound(const sl_call *call, int which) {
    const sl_cut cut = sl_regroup_cut(call, which / 2);
    const sl_dim size = call->in[0]->shape[call->attr[SL_REGROUP_CUT_AXIS].integer];
    return sl_ov_slice_bound(call->symbols, size, &cut, which % 2);
}

static sl_ov_term apply(const sl_ov_step *s, const sl_piece_step *step, sl_ov_term x) {
    sl_attr attr[SL_PIECE_ATTRIBUTES];
    const sl_ov_how *how = bridge_of(sl_piece_step_op(step, attr))->how;
    sl_ov_term in[SL_PIECE_OPERANDS] = {0};
    for (int i = 0; i < step->operand_count; i++) {
        const int64_t input = step->operands[i];
        if (input == 0) in[i] = x;
        if (input <= 0) continue;
        const int64_t count = sl_tensor_count(s->call->in[input]);
        const sl_wire shape = sl_draft_list(s->g, &count, count > 1);
        SL_OV_MOVE(in[i], s->in[input], SL_NODE(s->g, "Reshape", part, shape));
    }
    return how->formula(s->g, how, attr, in, (int)step->operand_count);
}

static void write_regroup(const sl_ov_step *s) {
    sl_draft *g = s->g;
    const sl_attr *attr = s->call->attr;
    const int count = piece_count(attr), axis = (int)attr[SL_REGROUP_CUT_AXIS].integer;
    sl_ov_term *pieces = sl_draft_alloc(g, (size_t)count, sizeof *pieces);
    if (!pieces) return;
    for (int i = 0; i < count; i++) {
        sl_ov_term x = sl_ov_slice(g, s->in[0], axis, sl_ov_measures(s, piece_bound, 2 * i, 1),
                                   sl_ov_measures(s, piece_bound, 2 * i + 1, 1),
                                   sl_regroup_cut(s->call, i).step);
        if (attr[SL_REGROUP_DROP].integer)
            SL_OV_MOVE(x, x, SL_NODE(g, "Squeeze", part, SL_LIST(g, axis)));
        pieces[i] = step_of(attr, i) ? apply(s, step_of(attr, i), x) : x;
    }
    s->out[0] = sl_ov_concat(g, pieces, count, (int)attr[SL_REGROUP_JOINED_AXIS].integer,
                             attr[SL_REGROUP_STACK].integer);
}

static const char *step_declines(const sl_piece_step *step, sl_dtype dtype) {
    sl_attr attr[SL_PIECE_ATTRIBUTES];
    const sl_op *op = sl_piece_step_op(step, attr);
    const sl_bridge *bridge = bridge_of(op);
    const sl_ov_how *how = bridge ? bridge->how : NULL;
    if (!how || !how->formula || !sl_dtype_in(dtype, bridge->types))
        return "the device lacks the operator on one of its pieces";
    if (how->check && sl_dtype_in(dtype, SL_INTEGERS)) return "it divides a piece of integers";
    return sl_ov_formula_declines(op, attr, dtype);
}

static const char *declines(const sl_device *device, const sl_node *node) {
    const char *reason = sl_ov_declines(device, node);
    for (int i = 0; !reason && i < piece_count(node->attr); i++)
        if (step_of(node->attr, i))
            reason = step_declines(step_of(node->attr, i), node->in[0]->tensor.dtype);
    return reason;
}

const sl_bridge sl_ov_regrouping[] = {
    {&sl_op_regroup, SL_OV_TYPES, 0,
     "pieces' operators as for their own bridges; no integer division", declines,
     SL_OV_HOW(write_regroup)},
    {0},
};
