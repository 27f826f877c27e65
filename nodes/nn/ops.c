#include "nodes/nn/ops.h"

/* clang-format off */
const sl_op *const sl_nn_ops[] = {
    &sl_op_softmax,
    &sl_op_top_k,
    &sl_op_softmax_top_k,
    &sl_op_layer_norm,
    &sl_op_add_layer_norm,
    &sl_op_lookup_sum,
    &sl_op_gelu,
    &sl_op_pool,
    &sl_op_matmul,
    &sl_op_linear,
    &sl_op_product,
    NULL,
};
/* clang-format on */
