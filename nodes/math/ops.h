/* Element-wise arithmetic, comparisons, casts and reductions. */
#pragma once

#include "engine/op.h"

extern const sl_op *const sl_math_ops[]; /* ends with NULL */
