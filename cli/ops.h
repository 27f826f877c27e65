#pragma once

#include "engine/op.h"

/* The operators that configs may name: those that stand for a model, then the others. NULL past the
 * last. */
const sl_op *sl_cli_op_at(size_t index);
