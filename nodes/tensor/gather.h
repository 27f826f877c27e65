/* What the operators that pick by index share with fused operators and with devices. */
#pragma once

#include "engine/op.h"
#include "kernels/copy/take.h"

/* What a call with dense indices takes, once reshape has accepted it, and the first axis of the
 * data that the indices choose along. It reads no data. */
sl_code sl_gather_describe(const sl_call *call, sl_take *out_take, int *out_first_axis);
/* Fails for an id, or an index that may count from the end, that is outside an axis of `size`. */
sl_code sl_refuse_index(sl_status *st, bool id, int64_t index, int axis, int64_t size);
