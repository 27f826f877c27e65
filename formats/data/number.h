/* Numbers as decimal text. */
#pragma once

#include "engine/dtype.h"

enum { SL_NUMBER_TEXT_BYTES = 48 }; /* more than the text, which is written in blocks */

/* Writes element `index` of an array of numbers or bools, unterminated, and returns its length.
 * A float gets the fewest digits that read back as the same value, and always a point or an
 * exponent; 16-bit floats count as float32. Also: true, false, nan, inf and -inf. */
size_t sl_number_text(sl_dtype dtype, const void *data, int64_t index,
                      char out_text[SL_NUMBER_TEXT_BYTES]);
