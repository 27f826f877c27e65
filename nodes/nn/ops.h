/* Matrix products and the layers around them. */
#pragma once

#include "engine/op.h"

extern const sl_op *const sl_nn_ops[]; /* ends with NULL */
