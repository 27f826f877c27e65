/* Indices into the attributes of a `conv` node. The activation is an sl_activation. */
#pragma once

#include "nodes/nn/ops.h"
#include "nodes/spatial/ops.h"
#include "nodes/spatial/sliding.h"

enum { SL_CONV_GROUPS = SL_SLIDING_END, SL_CONV_ACTIVATION };
