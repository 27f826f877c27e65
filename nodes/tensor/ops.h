/* Operators that move data or describe its shape. */
#pragma once

#include "engine/op.h"

extern const sl_op *const sl_tensor_ops[]; /* ends with NULL */
