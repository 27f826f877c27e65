/* Element-wise arithmetic, comparisons, casts and reductions. */
#pragma once

#include "engine/op.h"

extern const sl_op *const sl_math_ops[]; /* ends with NULL */

extern const sl_op sl_op_add;
extern const sl_op sl_op_sub;
extern const sl_op sl_op_mul;
extern const sl_op sl_op_div;
extern const sl_op sl_op_pow;
extern const sl_op sl_op_mod;
extern const sl_op sl_op_min;
extern const sl_op sl_op_max;
extern const sl_op sl_op_sum;
extern const sl_op sl_op_mean;
extern const sl_op sl_op_neg;
extern const sl_op sl_op_abs;
extern const sl_op sl_op_sqrt;
extern const sl_op sl_op_reciprocal;
extern const sl_op sl_op_exp;
extern const sl_op sl_op_log;
extern const sl_op sl_op_erf;
extern const sl_op sl_op_tanh;
extern const sl_op sl_op_sigmoid;
extern const sl_op sl_op_relu;
extern const sl_op sl_op_floor;
extern const sl_op sl_op_ceil;
extern const sl_op sl_op_clip;
extern const sl_op sl_op_scale;
extern const sl_op sl_op_equal;
extern const sl_op sl_op_less;
extern const sl_op sl_op_less_or_equal;
extern const sl_op sl_op_greater;
extern const sl_op sl_op_greater_or_equal;
extern const sl_op sl_op_and;
extern const sl_op sl_op_or;
extern const sl_op sl_op_xor;
extern const sl_op sl_op_not;
extern const sl_op sl_op_is_nan;
extern const sl_op sl_op_is_inf;
extern const sl_op sl_op_where;
extern const sl_op sl_op_cast;
extern const sl_op sl_op_cast_like;
extern const sl_op sl_op_cum_sum;
extern const sl_op sl_op_reduce_mean;
extern const sl_op sl_op_reduce_sum;
extern const sl_op sl_op_reduce_max;
extern const sl_op sl_op_reduce_min;
extern const sl_op sl_op_reduce_prod;
extern const sl_op sl_op_reduce_l2;
extern const sl_op sl_op_sign;
extern const sl_op sl_op_round;
extern const sl_op sl_op_sin;
extern const sl_op sl_op_cos;
extern const sl_op sl_op_expm1;
extern const sl_op sl_op_log1p;
extern const sl_op sl_op_softplus;
extern const sl_op sl_op_hard_swish;
extern const sl_op sl_op_hard_sigmoid;
extern const sl_op sl_op_leaky_relu;
extern const sl_op sl_op_elu;
extern const sl_op sl_op_prelu;
extern const sl_op sl_op_dropout;
extern const sl_op sl_op_to_string;
extern const sl_op sl_op_reduce_l1;
extern const sl_op sl_op_reduce_sum_square;
extern const sl_op sl_op_arg_max;
extern const sl_op sl_op_arg_min;
extern const sl_op sl_op_lrn;
extern const sl_op sl_op_elementwise; /* see chain.h */

/* Indices into the attributes of these operators' nodes. */
enum { SL_SCALE_FACTOR, SL_SCALE_BIAS, SL_SCALE_BIAS_AFTER };
enum { SL_CAST_TO };
enum { SL_REDUCE_KEEPDIMS, SL_REDUCE_NOOP_WITH_EMPTY_AXES };
