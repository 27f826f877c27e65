/* An activation after a convolution. */
#include "fusion/rules/product.h"
#include "nodes/math/ops.h"
#include "nodes/spatial/conv.h"

static bool pattern(sl_match *m) {
    m->node[0] = sl_match_take(m, m->first, &sl_op_conv);
    return m->node[0] != NULL;
}

static const char *guard(sl_match *m) {
    bool has_one = m->node[0]->attr[SL_CONV_ACTIVATION].integer != SL_ACTIVATION_NONE;
    return has_one ? "the convolution has an activation already" : NULL;
}

static sl_code rewrite(sl_match *m) {
    const sl_node *conv = m->node[0];
    sl_node *node = sl_match_create(m, &sl_op_conv, conv, conv->in, conv->in_count);
    if (node) sl_node_attr(node, "activation")->integer = sl_activation_of(m->root);
    return sl_match_replace(m, node);
}

const sl_rule sl_rule_conv_activation = {
    .name = "conv+activation",
    .roots = {&sl_op_gelu, &sl_op_relu, &sl_op_tanh, &sl_op_sigmoid},
    .pattern = pattern,
    .guard = guard,
    .rewrite = rewrite,
};
