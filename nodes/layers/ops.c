#include "nodes/layers/ops.h"

const sl_op *const sl_layers_ops[] = {
    &sl_op_attention_layer,
    &sl_op_lstm,
    &sl_op_gru,
    &sl_op_rnn,
    &sl_op_recurrence,
    &sl_op_einsum,
    &sl_op_diagonal,
    &sl_op_gemm,
    &sl_op_log_softmax,
    &sl_op_group_normalization,
    &sl_op_instance_normalization,
    &sl_op_rms_normalization,
    &sl_op_lp_normalization,
    &sl_op_if,
    NULL,
};
