/* A softmax of which only the k best are wanted. */
#include "fusion/match.h"
#include "nodes/nn/ops.h"

static bool pattern(sl_match *m) {
    m->node[0] = sl_match_take(m, m->first, &sl_op_softmax);
    return m->node[0] != NULL;
}

/* Counted from the end where the rank is known, so that the last axis is -1. */
static int64_t from_end(const sl_tensor *x, int64_t axis) {
    return axis >= 0 && x->rank != SL_UNKNOWN_RANK ? axis - x->rank : axis;
}

static const char *guard(sl_match *m) {
    const sl_tensor *x = &m->first->tensor;
    int64_t axis = from_end(x, m->root->attr[SL_TOP_K_AXIS].integer);
    if (axis != from_end(x, m->node[0]->attr[SL_SOFTMAX_AXIS].integer))
        return "the two work along different axes";
    if (axis != -1) return "the axis is not the last";
    return x->dtype == SL_F32 ? NULL : "the type is not float32";
}

static sl_code rewrite(sl_match *m) {
    sl_value *operands[] = {m->node[0]->in[0], m->second};
    sl_node *node = sl_match_create(m, &sl_op_softmax_top_k, NULL, operands, 2);
    if (node) {
        node->attr[SL_SOFTMAX_TOP_K_LOG] = m->node[0]->attr[SL_SOFTMAX_LOG];
        node->attr[SL_SOFTMAX_TOP_K_LARGEST] = m->root->attr[SL_TOP_K_LARGEST];
    }
    return sl_match_replace(m, node);
}

const sl_rule sl_rule_softmax_top_k = {
    .name = "softmax+top_k",
    .roots = {&sl_op_top_k},
    .pattern = pattern,
    .guard = guard,
    .rewrite = rewrite,
};
