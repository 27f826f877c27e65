#include "nodes/spatial/ops.h"

const sl_op *const sl_spatial_ops[] = {
    &sl_op_conv,
    &sl_op_conv_transpose,
    &sl_op_max_pool,
    &sl_op_max_pool_indices,
    &sl_op_average_pool,
    &sl_op_global_average_pool,
    &sl_op_global_max_pool,
    &sl_op_batch_normalization,
    &sl_op_resize,
    NULL,
};
