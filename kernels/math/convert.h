/* Converting arrays between the number and bool types. */
#pragma once

#include "engine/dtype.h"

/* Floats become integers towards zero, saturating, with NaN as 0. Integers wrap. Whatever is not
 * zero is true. The arrays must not overlap. */
void sl_convert_array(sl_dtype to_type, void *to, sl_dtype from_type, const void *from, int64_t n);
