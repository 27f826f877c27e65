#include "nodes/quantised/ops.h"

const sl_op *const sl_quantised_ops[] = {
    &sl_op_dequantize_linear,
    &sl_op_dynamic_quantize_linear,
    &sl_op_mat_mul_integer,
    &sl_op_quantize_linear,
    NULL,
};
