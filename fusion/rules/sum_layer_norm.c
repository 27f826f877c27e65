/* A layer norm of a sum: of looked-up rows, or of a tensor and its residual. */
#include "fusion/match.h"
#include "nodes/math/ops.h"
#include "nodes/nn/lookup_sum.h"
#include "nodes/nn/ops.h"

enum { X, GAIN, BIAS };

static bool is_row_of(const sl_value *value, const sl_tensor *x) {
    const sl_tensor *row = &value->tensor;
    for (int a = 0; a + 1 < row->rank; a++)
        if (row->shape[a] != 1) return false;
    return row->rank > 0 && row->shape[row->rank - 1] == x->shape[x->rank - 1];
}

static const char *norm_guard(sl_match *m) {
    const sl_node *norm = m->root;
    const sl_tensor *x = &norm->in[X]->tensor;
    int64_t axis = norm->attr[SL_LAYER_NORM_AXIS].integer;
    if (x->dtype != SL_F32) return "the sum is not float32";
    if (x->rank == SL_UNKNOWN_RANK) return "the shapes are not known before a request";
    if (axis != -1 && axis != x->rank - 1) return "the norm covers more than the last axis";
    bool rows = is_row_of(norm->in[GAIN], x) && (!norm->in[BIAS] || is_row_of(norm->in[BIAS], x));
    return rows ? NULL : "the gain or the bias does not have one number per column";
}

static sl_code replace(sl_match *m, sl_node *node) {
    if (node) sl_node_attr(node, "epsilon")->real = m->root->attr[SL_LAYER_NORM_EPSILON].real;
    return sl_match_replace(m, node);
}

static bool lookup_pattern(sl_match *m) {
    m->node[0] = sl_match_take(m, m->first, &sl_op_lookup_sum);
    return m->node[0] && !m->node[0]->in[SL_LOOKUP_SUM_GAIN];
}

static sl_code lookup_rewrite(sl_match *m) {
    const sl_node *sum = m->node[0];
    sl_value *operands[SL_LOOKUP_SUM_FIRST + 2 * SL_LOOKUP_SUM_MOST_TERMS] = {
        [SL_LOOKUP_SUM_GAIN] = m->root->in[GAIN], [SL_LOOKUP_SUM_BIAS] = m->root->in[BIAS]};
    for (int i = SL_LOOKUP_SUM_FIRST; i < sum->in_count; i++) operands[i] = sum->in[i];
    return replace(m, sl_match_create(m, &sl_op_lookup_sum, sum, operands, sum->in_count));
}

const sl_rule sl_rule_lookup_layer_norm = {
    .name = "lookup_table+layer_norm",
    .roots = {&sl_op_layer_norm},
    .pattern = lookup_pattern,
    .guard = norm_guard,
    .rewrite = lookup_rewrite,
};

static bool add_pattern(sl_match *m) {
    m->node[0] = sl_match_take(m, m->first, &sl_op_add);
    return m->node[0] != NULL;
}

static const char *add_guard(sl_match *m) {
    const char *reason = norm_guard(m);
    sl_value *const *terms = m->node[0]->in;
    if (reason || sl_tensor_same_shape(&terms[0]->tensor, &terms[1]->tensor)) return reason;
    return "the sum may broadcast";
}

static sl_code add_rewrite(sl_match *m) {
    sl_value *const *terms = m->node[0]->in;
    sl_value *operands[] = {terms[0], terms[1], m->root->in[GAIN], m->root->in[BIAS]};
    return replace(m, sl_match_create(m, &sl_op_add_layer_norm, NULL, operands, 4));
}

const sl_rule sl_rule_add_layer_norm = {
    .name = "add+layer_norm",
    .roots = {&sl_op_layer_norm},
    .pattern = add_pattern,
    .guard = add_guard,
    .rewrite = add_rewrite,
};
