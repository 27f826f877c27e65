/* Operators on text. */
#pragma once

#include "engine/op.h"

extern const sl_op *const sl_text_ops[]; /* ends with NULL */
