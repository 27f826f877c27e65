/* Cutting tensors along the axis that holds their rows, and joining them again. */
#pragma once

#include "engine/tensor.h"

/* A borrowed, strided view of `count` entries of a dense tensor's axis, from `first`. */
sl_tensor sl_rows_view(const sl_tensor *whole, int axis, int64_t first, int64_t count);
/* The same for the one entry of an axis, `count` times over. */
sl_tensor sl_rows_repeat(const sl_tensor *row, int axis, int64_t count);
/* A new reference to `count` entries of an axis, from `first`. It copies only where the result
 * would have gaps. A ragged tensor is cut on axis 0 and shrinks to its own longest row. */
sl_code sl_rows_cut(const sl_tensor *whole, int axis, int64_t first, int64_t count,
                    sl_tensor *out_piece, sl_status *st);

/* Joins pieces into a tensor that owns its data. It fails unless those that have rows agree in
 * their other sizes. */
sl_code sl_rows_join(const sl_tensor *const pieces[], size_t count, int axis, sl_tensor *out_whole,
                     sl_status *st);
