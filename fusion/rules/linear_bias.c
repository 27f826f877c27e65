/* A constant row added to a product with constant weights. */
#include "fusion/rules/product.h"
#include "nodes/math/ops.h"

static bool pattern(sl_match *m) {
    return sl_value_constant(m->second) && sl_take_product(m, m->first) &&
           !sl_product_has_activation(m);
}

static const char *guard(sl_match *m) {
    const sl_tensor *y = &m->first->tensor;
    bool fits =
        sl_match_keeps_shape(m, m->first) && (sl_tensor_count(&m->second->tensor) == 1 ||
                                              sl_value_is_row(m->second, y->shape[y->rank - 1]));
    return fits ? NULL : "the constant does not have one number per column";
}

static sl_code rewrite(sl_match *m) {
    const sl_tensor *y = &m->first->tensor, *added = &m->second->tensor;
    const float *before = m->value[SL_LINEAR_BIAS] ? m->value[SL_LINEAR_BIAS]->tensor.data : NULL;
    sl_tensor bias = sl_tensor_shaped(SL_F32, 1, &y->shape[y->rank - 1]);
    SL_TRY(sl_tensor_allocate(&bias, m->st));
    for (int64_t i = 0, count = sl_tensor_count(added); i < bias.shape[0]; i++)
        ((float *)bias.data)[i] =
            ((const float *)added->data)[i % count] + (before ? before[i] : 0);
    m->value[SL_LINEAR_BIAS] = sl_graph_constant(m->graph, m->second->name, &bias);
    sl_tensor_release(&bias);
    return sl_match_replace(m, m->value[SL_LINEAR_BIAS] ? sl_create_product(m) : NULL);
}

const sl_rule sl_rule_linear_bias = {
    .name = "matmul+bias",
    .roots = {&sl_op_add},
    .pattern = pattern,
    .guard = guard,
    .rewrite = rewrite,
};
