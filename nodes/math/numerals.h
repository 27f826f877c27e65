/* Numbers that strings spell. */
#pragma once

#include "engine/tensor.h"

/* Fills y, of numbers or bools, from as many strings: what strtod reads, or true or false. They are
 * then converted as by a cast from float64, or from int64 where that holds them. */
sl_code sl_read_numerals(const sl_tensor *y, const sl_tensor *x, sl_status *st);
