#include "nodes/tensor/ops.h"

/* clang-format off */
const sl_op *const sl_tensor_ops[] = {
    &sl_op_concat,
    &sl_op_constant_of_shape,
    &sl_op_expand,
    &sl_op_flatten,
    &sl_op_gather,
    &sl_op_gather_elements,
    &sl_op_gather_nd,
    &sl_op_identity,
    &sl_op_lookup_table,
    &sl_op_pad,
    &sl_op_range,
    &sl_op_reshape,
    &sl_op_shape,
    &sl_op_size,
    &sl_op_slice,
    &sl_op_split,
    &sl_op_squeeze,
    &sl_op_stack,
    &sl_op_tile,
    &sl_op_transpose,
    &sl_op_trilu,
    &sl_op_unsqueeze,
    NULL,
};
/* clang-format on */
