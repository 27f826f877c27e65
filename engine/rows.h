/* Cutting tensors along the axis that holds their rows, and joining them again. */
#pragma once

#include "engine/tensor.h"

/* A new reference to `count` entries of an axis, from `first`. It copies only where the result
 * would have gaps. A ragged tensor is cut on axis 0 and shrinks to its own longest row. */
sl_code sl_rows_cut(const sl_tensor *whole, int axis, int64_t first, int64_t count,
                    sl_tensor *out_piece, sl_status *st);

/* Joins pieces, which agree in all else, into a tensor that owns its data. */
sl_code sl_rows_join(const sl_tensor *const pieces[], size_t count, int axis, sl_tensor *out_whole,
                     sl_status *st);
