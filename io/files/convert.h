/* Giving a file's values the type that a pipeline wants. */
#pragma once

#include "engine/tensor.h"

/* Hears of an element that does not fit, and why. If it fails, so does the conversion. */
typedef sl_code sl_misfit_handler(void *context, int64_t index, sl_status *st);

/* Converts a dense tensor among numbers and bool, or between strings and bytes. Floats may be
 * rounded to a narrower float; every other value must come through exactly. */
sl_code sl_convert_exactly(sl_tensor *tensor, sl_dtype to, sl_misfit_handler *on_misfit,
                           void *context, sl_status *st);
