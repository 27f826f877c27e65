/* A constant added to a layer norm that has no bias yet. */
#include "fusion/match.h"
#include "nodes/math/ops.h"
#include "nodes/nn/ops.h"

static bool pattern(sl_match *m) {
    m->node[0] = sl_match_take(m, m->first, &sl_op_layer_norm);
    return m->node[0] && !m->node[0]->in[2] && sl_value_constant(m->second);
}

static const char *guard(sl_match *m) {
    const sl_tensor *y = &m->first->tensor;
    bool fits =
        sl_match_keeps_shape(m, m->first) && sl_value_is_row(m->second, y->shape[y->rank - 1]);
    return fits ? NULL : "the bias does not have one number per column";
}

static sl_code rewrite(sl_match *m) {
    sl_value *operands[] = {m->node[0]->in[0], m->node[0]->in[1], m->second};
    return sl_match_replace(m, sl_match_create(m, &sl_op_layer_norm, m->node[0], operands, 3));
}

const sl_rule sl_rule_layer_norm_bias = {
    .name = "layer_norm+bias",
    .roots = {&sl_op_add},
    .pattern = pattern,
    .guard = guard,
    .rewrite = rewrite,
};
