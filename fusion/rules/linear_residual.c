/* A tensor of the same shape added to a product with constant weights. */
#include "fusion/rules/product.h"
#include "nodes/math/ops.h"

static bool pattern(sl_match *m) {
    return !sl_value_constant(m->second) && m->first != m->second &&
           sl_take_any_product(m, m->first) && sl_value_is_weight(m->value[SL_LINEAR_WEIGHT]);
}

static const char *guard(sl_match *m) {
    if (m->value[SL_LINEAR_RESIDUAL]) return "the product has a residual already";
    return sl_tensor_same_shape(&m->first->tensor, &m->second->tensor) ? NULL
                                                                       : "the sum may broadcast";
}

static sl_code rewrite(sl_match *m) {
    m->value[SL_LINEAR_RESIDUAL] = m->second;
    return sl_match_replace(m, sl_create_product(m));
}

const sl_rule sl_rule_linear_residual = {
    .name = "matmul+residual",
    .roots = {&sl_op_add},
    .pattern = pattern,
    .guard = guard,
    .rewrite = rewrite,
};
