/* A product that goes through `scale`, or is multiplied or divided by a constant number or row. */
#include "fusion/rules/product.h"
#include "nodes/math/ops.h"

static bool pattern(sl_match *m) {
    return (m->root->op == &sl_op_scale || sl_value_constant(m->second)) &&
           sl_take_any_product(m, m->first);
}

static sl_affine_step step_of_scale(const sl_attr attr[]) {
    const double factor = attr[SL_SCALE_FACTOR].real, bias = attr[SL_SCALE_BIAS].real;
    return (sl_affine_step){{factor}, {attr[SL_SCALE_BIAS_AFTER].integer ? bias : bias * factor}};
}

static const char *read_step(const sl_match *m, sl_affine_step *out_step) {
    if (m->root->op == &sl_op_scale) {
        *out_step = step_of_scale(m->root->attr);
        return NULL;
    }
    *out_step = (sl_affine_step){0};
    const char *reason = sl_read_per_column(m, m->second, &out_step->factor);
    out_step->factor.divides = m->root->op == &sl_op_div;
    if (out_step->factor.divides) out_step->factor.number = 1 / out_step->factor.number;
    return reason;
}

static const char *guard(sl_match *m) {
    if (sl_product_has_activation(m)) return "an activation comes in between";
    if (m->value[SL_LINEAR_RESIDUAL]) return "a residual is added in between";
    sl_affine_step step;
    const char *reason = read_step(m, &step);
    return reason ? reason : sl_product_refuses(m, step);
}

static sl_code rewrite(sl_match *m) {
    sl_affine_step step;
    read_step(m, &step);
    return sl_product_absorb(m, step);
}

const sl_rule sl_rule_linear_scale = {
    .name = "matmul+scale",
    .roots = {&sl_op_scale, &sl_op_mul, &sl_op_div},
    .pattern = pattern,
    .guard = guard,
    .rewrite = rewrite,
};
