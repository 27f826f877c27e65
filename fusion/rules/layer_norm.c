/* (x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon) * gain, as opsets before 17 spell it. */
#include "fusion/match.h"
#include "nodes/math/ops.h"
#include "nodes/nn/ops.h"

/* What the value is the mean of, along its last axis; or NULL. */
static sl_value *take_mean(sl_match *m, const sl_value *value) {
    const sl_node *mean = sl_match_take(m, value, &sl_op_reduce_mean);
    double axis;
    if (!mean || !mean->attr[SL_REDUCE_KEEPDIMS].integer || !sl_value_scalar(mean->in[1], &axis))
        return NULL;
    return axis == -1 || axis == mean->in[0]->tensor.rank - 1 ? mean->in[0] : NULL;
}

/* x, where the value is x - mean(x); or NULL. */
static sl_value *take_centred(sl_match *m, const sl_value *value) {
    const sl_node *sub = sl_match_take(m, value, &sl_op_sub);
    return sub && take_mean(m, sub->in[1]) == sub->in[0] ? sub->in[0] : NULL;
}

static sl_value *take_square(sl_match *m, const sl_value *value) {
    const sl_node *node = sl_match_take(m, value, &sl_op_pow);
    if (node) return sl_value_near(node->in[1], 2) ? node->in[0] : NULL;
    node = sl_match_take(m, value, &sl_op_mul);
    return node && node->in[0] == node->in[1] ? node->in[0] : NULL;
}

static bool pattern(sl_match *m) {
    const sl_node *div = sl_match_take(m, m->first, &sl_op_div);
    const sl_node *root = div ? sl_match_take(m, div->in[1], &sl_op_sqrt) : NULL;
    const sl_node *add = root ? sl_match_take(m, root->in[0], &sl_op_add) : NULL;
    if (!add) return false;
    int epsilon_at = sl_value_constant(add->in[1]);
    if (!sl_value_scalar(add->in[epsilon_at], &m->real[0])) return false;
    m->value[0] = take_centred(m, take_square(m, take_mean(m, add->in[!epsilon_at])));
    return m->value[0] && take_centred(m, div->in[0]) == m->value[0];
}

static const char *guard(sl_match *m) {
    const sl_tensor *x = &m->value[0]->tensor;
    if (!sl_dtype_in(x->dtype, SL_FLOATS)) return "it does not work on floats";
    if (!sl_match_keeps_shape(m, m->value[0]) || x->rank < 1 ||
        !sl_value_is_row(m->second, x->shape[x->rank - 1]))
        return "the gain is not a constant with one number per column";
    return NULL;
}

static sl_code rewrite(sl_match *m) {
    sl_node *node =
        sl_match_create(m, &sl_op_layer_norm, NULL, (sl_value *[]){m->value[0], m->second}, 2);
    if (node) node->attr[SL_LAYER_NORM_EPSILON].real = m->real[0];
    return sl_match_replace(m, node);
}

const sl_rule sl_rule_layer_norm = {
    .name = "layer_norm",
    .roots = {&sl_op_mul},
    .pattern = pattern,
    .guard = guard,
    .rewrite = rewrite,
};
