/* Operators over the spatial axes of `[rows, channels, ...]`: convolutions, pools, resizing. */
#pragma once

#include "engine/op.h"

extern const sl_op *const sl_spatial_ops[]; /* ends with NULL */

extern const sl_op sl_op_conv;
extern const sl_op sl_op_conv_transpose;
extern const sl_op sl_op_max_pool;
extern const sl_op sl_op_max_pool_indices;
extern const sl_op sl_op_average_pool;
extern const sl_op sl_op_global_average_pool;
extern const sl_op sl_op_global_max_pool;
extern const sl_op sl_op_batch_normalization;
extern const sl_op sl_op_resize;

/* The planner's twins of those, over `[rows, ..., channels]`. */
extern const sl_op sl_op_max_pool_last, sl_op_average_pool_last, sl_op_batch_normalization_last;
