/* Indices into the attributes of a `conv` node. The activation is an sl_activation. */
#pragma once

#include "nodes/nn/ops.h"
#include "nodes/spatial/filters.h"
#include "nodes/spatial/ops.h"

enum { SL_CONV_ACTIVATION = SL_CONV_GROUPS + 1 };
