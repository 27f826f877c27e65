/* Operators of models that were quantised before export. */
#pragma once

#include "engine/op.h"

extern const sl_op *const sl_quantised_ops[]; /* ends with NULL */

extern const sl_op sl_op_quantize_linear, sl_op_dequantize_linear, sl_op_dynamic_quantize_linear;
extern const sl_op sl_op_mat_mul_integer;

enum { SL_BYTE_INTEGERS = SL_TYPE(SL_I8) | SL_TYPE(SL_U8) };
