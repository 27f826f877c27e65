/* Softmax and its logarithm, spelt out from d = x - max(x): exp(d) / sum(exp(d)), or
 * d - log(sum(exp(d))). As one node the logarithm also keeps its digits near 0. */
#include "fusion/match.h"
#include "nodes/math/ops.h"
#include "nodes/nn/ops.h"

enum { AXIS }; /* of m->real: counted from the start */

/* What the value reduces along one axis that it keeps, which goes to *out_axis; or NULL. */
static sl_value *take_reduced(sl_match *m, const sl_value *value, const sl_op *op,
                              double *out_axis) {
    const sl_node *node = sl_match_take(m, value, op);
    if (!node || !node->attr[SL_REDUCE_KEEPDIMS].integer || !sl_value_scalar(node->in[1], out_axis))
        return NULL;
    if (*out_axis < 0 && value->tensor.rank != SL_UNKNOWN_RANK) *out_axis += value->tensor.rank;
    return node->in[0];
}

static bool pattern(sl_match *m) {
    const bool log = m->root->op == &sl_op_sub;
    const sl_node *logarithm = log ? sl_match_take(m, m->second, &sl_op_log) : NULL;
    if (log && !logarithm) return false;
    const sl_value *powers =
        take_reduced(m, log ? logarithm->in[0] : m->second, &sl_op_reduce_sum, &m->real[AXIS]);
    const sl_node *exp = sl_match_take(m, powers, &sl_op_exp);
    if (!exp || m->first != (log ? exp->in[0] : powers)) return false;
    const sl_node *sub = sl_match_take(m, exp->in[0], &sl_op_sub);
    double axis;
    m->value[0] = sub ? take_reduced(m, sub->in[1], &sl_op_reduce_max, &axis) : NULL;
    return m->value[0] && m->value[0] == sub->in[0] && axis == m->real[AXIS];
}

static sl_code rewrite(sl_match *m) {
    sl_node *node = sl_match_create(m, &sl_op_softmax, NULL, m->value, 1);
    if (node) {
        node->attr[SL_SOFTMAX_AXIS].integer = (int64_t)m->real[AXIS];
        node->attr[SL_SOFTMAX_LOG].integer = m->root->op == &sl_op_sub;
    }
    return sl_match_replace(m, node);
}

const sl_rule sl_rule_softmax = {
    .name = "softmax",
    .roots = {&sl_op_div, &sl_op_sub},
    .pattern = pattern,
    .rewrite = rewrite,
};
