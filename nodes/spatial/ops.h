/* Operators over the spatial axes of `[rows, channels, ...]`: convolutions, pools, resizing. */
#pragma once

#include "engine/op.h"

extern const sl_op *const sl_spatial_ops[]; /* ends with NULL */

extern const sl_op sl_op_conv;
