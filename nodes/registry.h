/* Every operator. Each family lists its own in ops.c and declares them in ops.h. */
#pragma once

#include "engine/op.h"

/* Operator `index`, or NULL past the last. */
const sl_op *sl_op_at(size_t index);
/* By the name that configs use, or by ONNX's; NULL if there is none. */
const sl_op *sl_op_named(const char *name);
const sl_op *sl_op_for_onnx(const char *name);
