/* Whole layers as ONNX defines them: recurrent, attention, normalisation. */
#pragma once

#include "engine/op.h"

extern const sl_op *const sl_layers_ops[]; /* ends with NULL */

/* These are lowered, so no graph holds them. */
extern const sl_op sl_op_attention_layer;
extern const sl_op sl_op_lstm;
extern const sl_op sl_op_gru;
extern const sl_op sl_op_rnn;
extern const sl_op sl_op_einsum;
extern const sl_op sl_op_gemm;
extern const sl_op sl_op_log_softmax;
extern const sl_op sl_op_lp_normalization;

extern const sl_op sl_op_group_normalization;
extern const sl_op sl_op_instance_normalization;
extern const sl_op sl_op_rms_normalization;
extern const sl_op sl_op_recurrence; /* see recurrence.h */
/* (x; first, second): the entries whose two indices agree, on axis `first`, the earlier one. */
extern const sl_op sl_op_diagonal;

/* (condition, captured...; problem): runs node->subgraphs[condition]. The captured values are the
 * inputs of subgraph 0 and then those of subgraph 1. One of the two may be NULL, and taking it
 * fails with the problem. */
extern const sl_op sl_op_if;
enum { SL_IF_CONDITION, SL_IF_CAPTURED };
enum { SL_IF_PROBLEM };
/* Fails unless the tensor, which may be a planned one, can be one bool. */
sl_code sl_if_check_condition(sl_symbols *symbols, const sl_tensor *condition, sl_status *st);
