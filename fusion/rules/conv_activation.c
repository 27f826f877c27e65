/* An activation that the products can apply, straight after a convolution. */
#include "fusion/rules/conv.h"
#include "fusion/rules/product.h"
#include "nodes/math/ops.h"

/* One that comes later is left to conv+elementwise. */
static bool pattern(sl_match *m) {
    const sl_node *conv = m->first->producer;
    if (!conv || !sl_op_convolves(conv->op)) return false;
    sl_note_conv(m, sl_match_take(m, m->first, conv->op));
    return !conv->attr[SL_CONV_ACTIVATION].integer && !m->value[SL_CONV_RESIDUAL] &&
           !sl_conv_attr(conv, SL_CONV_TAIL).count;
}

static sl_code rewrite(sl_match *m) {
    sl_node *node = sl_create_conv(m);
    if (node) sl_node_attr(node, "activation")->integer = sl_activation_of(m->root);
    return sl_match_replace(m, node);
}

const sl_rule sl_rule_conv_activation = {
    .name = "conv+activation",
    .roots = {&sl_op_gelu, &sl_op_relu, &sl_op_tanh, &sl_op_sigmoid},
    .pattern = pattern,
    .rewrite = rewrite,
};
