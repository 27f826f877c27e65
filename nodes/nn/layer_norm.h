/* What layer_norm shares with the other operators that normalise the last axes of their first
 * input. Their attributes are its own, and their other inputs broadcast to the first. */
#pragma once

#include "engine/op.h"

sl_code sl_layer_norm_reshape(sl_call *call);
int sl_layer_norm_map_axis(const sl_call *call, int input, int axis);
/* The operand's data if it is float32 and holds exactly one row of that many axes, else NULL. */
const float *sl_layer_norm_row(const sl_tensor *operand, int row_rank, int64_t width);
