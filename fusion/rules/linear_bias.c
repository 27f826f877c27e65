/* A constant row added to a product, or subtracted from it. */
#include "fusion/rules/product.h"
#include "nodes/math/ops.h"

static bool pattern(sl_match *m) {
    return sl_value_constant(m->second) && sl_take_any_product(m, m->first) &&
           !sl_product_has_activation(m);
}

static const char *read_step(const sl_match *m, sl_affine_step *out_step) {
    *out_step = (sl_affine_step){.factor.number = 1};
    const char *reason = sl_read_per_column(m, m->second, &out_step->addend);
    if (m->root->op == &sl_op_sub) out_step->addend.number *= -1;
    return reason;
}

static const char *guard(sl_match *m) {
    sl_affine_step step;
    const char *reason = read_step(m, &step);
    return reason ? reason : sl_product_refuses(m, step);
}

static sl_code rewrite(sl_match *m) {
    sl_affine_step step;
    read_step(m, &step);
    return sl_product_absorb(m, step);
}

const sl_rule sl_rule_linear_bias = {
    .name = "matmul+bias",
    .roots = {&sl_op_add, &sl_op_sub},
    .pattern = pattern,
    .guard = guard,
    .rewrite = rewrite,
};
