/* Matrix products and the layers around them. */
#pragma once

#include "engine/op.h"
#include "kernels/nn/gemm.h"

extern const sl_op *const sl_nn_ops[]; /* ends with NULL */

extern const sl_op sl_op_softmax;
extern const sl_op sl_op_top_k;
extern const sl_op sl_op_softmax_top_k;
extern const sl_op sl_op_layer_norm;
extern const sl_op sl_op_add_layer_norm;
extern const sl_op sl_op_lookup_sum; /* see lookup_sum.h */
extern const sl_op sl_op_gelu;
extern const sl_op sl_op_pool;
extern const sl_op sl_op_matmul;
extern const sl_op sl_op_linear;
extern const sl_op sl_op_product;

extern const char *const sl_activation_names[SL_ACTIVATION_END + 1]; /* ends with NULL */

/* Indices into the attributes of these operators' nodes, and into their choices. */
enum { SL_SOFTMAX_AXIS, SL_SOFTMAX_LOG };
enum { SL_TOP_K_AXIS, SL_TOP_K_LARGEST };
enum { SL_SOFTMAX_TOP_K_LOG, SL_SOFTMAX_TOP_K_LARGEST };
enum { SL_LAYER_NORM_AXIS, SL_LAYER_NORM_EPSILON };
enum { SL_GELU_APPROXIMATE }; /* 0 for none, 1 for tanh */
enum { SL_POOL_MODE, SL_POOL_NORMALIZE };
enum { SL_POOL_Y, SL_POOL_RAW }; /* its outputs */
enum { SL_POOL_MEAN, SL_POOL_CLS };
enum { SL_MATMUL_FLATTEN };
/* `linear` and `product` have the same attributes and operands. The activation is an sl_activation.
 * A perm, if given, transposes its operand before anything else, and has no negative axes. */
enum {
    SL_LINEAR_FLATTEN,
    SL_LINEAR_ALPHA,
    SL_LINEAR_ACTIVATION,
    SL_LINEAR_PERM_A,
    SL_LINEAR_PERM_B
};
/* The bias and the scale are [n], and the residual has the output's shape. */
enum { SL_LINEAR_X, SL_LINEAR_WEIGHT, SL_LINEAR_BIAS, SL_LINEAR_RESIDUAL, SL_LINEAR_SCALE };
