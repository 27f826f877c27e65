/* Matrix products and the layers around them. */
#pragma once

#include "engine/op.h"

extern const sl_op *const sl_nn_ops[]; /* ends with NULL */

extern const sl_op sl_op_softmax;
extern const sl_op sl_op_layer_norm;
extern const sl_op sl_op_gelu;
extern const sl_op sl_op_pool;

/* Indices into the attributes of these operators' nodes, and into their choices. */
enum { SL_SOFTMAX_AXIS, SL_SOFTMAX_LOG };
enum { SL_LAYER_NORM_AXIS, SL_LAYER_NORM_EPSILON };
enum { SL_GELU_APPROXIMATE }; /* 0 for none, 1 for tanh */
enum { SL_POOL_MODE, SL_POOL_NORMALIZE };
enum { SL_POOL_MEAN, SL_POOL_CLS };
