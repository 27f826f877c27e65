/* Giving a file's values the type that a pipeline wants. */
#pragma once

#include "engine/tensor.h"

/* Converts a dense tensor among numbers and bool, or between strings and bytes. Floats may be
 * rounded to a narrower float; every other value must come through exactly. If one would not, the
 * tensor stays as it was and *out_index is that element. */
sl_code sl_convert_exactly(sl_tensor *tensor, sl_dtype to, int64_t *out_index, sl_status *st);
