/* Operators of models that were quantised before export. */
#pragma once

#include "engine/op.h"

extern const sl_op *const sl_quantised_ops[]; /* ends with NULL */
