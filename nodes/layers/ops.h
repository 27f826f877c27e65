/* Whole layers as ONNX defines them: recurrent, attention, normalisation. */
#pragma once

#include "engine/op.h"

extern const sl_op *const sl_layers_ops[]; /* ends with NULL */
