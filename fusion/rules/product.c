#include "fusion/rules/product.h"

static bool could_be_linear(const sl_node *matmul) {
    const sl_tensor *weight = &matmul->in[1]->tensor;
    return sl_value_constant(matmul->in[1]) && weight->dtype == SL_F32 && weight->rank == 2 &&
           matmul->in[0]->tensor.rank >= 1 && !matmul->attr[SL_MATMUL_FLATTEN].integer;
}

bool sl_take_product(sl_match *m, const sl_value *value) {
    sl_node *node = sl_match_take(m, value, &sl_op_linear);
    if (!node) node = sl_match_take(m, value, &sl_op_matmul);
    if (!node || (node->op == &sl_op_matmul && !could_be_linear(node))) return false;
    m->node[0] = node;
    for (int i = 0; i < node->in_count; i++) m->value[i] = node->in[i];
    return true;
}

bool sl_product_has_activation(const sl_match *m) {
    return m->node[0]->op == &sl_op_linear &&
           m->node[0]->attr[SL_LINEAR_ACTIVATION].integer != SL_ACTIVATION_NONE;
}

sl_node *sl_create_product(sl_match *m) {
    return sl_match_create(m, &sl_op_linear, m->node[0], m->value, SL_LINEAR_RESIDUAL + 1);
}
