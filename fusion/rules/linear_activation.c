/* An activation after a product. */
#include "fusion/rules/product.h"
#include "nodes/math/ops.h"

static bool pattern(sl_match *m) { return sl_take_any_product(m, m->first); }

static const char *guard(sl_match *m) {
    if (sl_product_has_activation(m)) return "the product has an activation already";
    return m->value[SL_LINEAR_RESIDUAL] ? "a residual is added in between" : NULL;
}

sl_activation sl_activation_of(const sl_node *node) {
    if (node->op == &sl_op_gelu)
        return node->attr[SL_GELU_APPROXIMATE].integer ? SL_ACTIVATION_GELU_TANH
                                                       : SL_ACTIVATION_GELU;
    if (node->op == &sl_op_relu) return SL_ACTIVATION_RELU;
    return node->op == &sl_op_tanh ? SL_ACTIVATION_TANH : SL_ACTIVATION_SIGMOID;
}

static sl_code rewrite(sl_match *m) {
    sl_node *node = sl_create_product(m);
    if (node) node->attr[SL_LINEAR_ACTIVATION].integer = sl_activation_of(m->root);
    return sl_match_replace(m, node);
}

const sl_rule sl_rule_linear_activation = {
    .name = "matmul+activation",
    .roots = {&sl_op_gelu, &sl_op_relu, &sl_op_tanh, &sl_op_sigmoid},
    .pattern = pattern,
    .guard = guard,
    .rewrite = rewrite,
};
