/* The loop under the reductions. */
#pragma once

#include "engine/op.h"
#include "kernels/math/reduce.h"

typedef struct {
    sl_fold fold;
    bool mean; /* then divide by the number of elements; the mean of none is 0 */
    bool root; /* then take the square root */
} sl_reduction;

/* Reduces dense x over the axes whose bits are set, into y, which has its type and is not empty.
 * Floats are folded in double precision, and integers wrap. */
void sl_reduce(const sl_reduction *how, const sl_tensor *y, const sl_tensor *x, unsigned axes,
               int threads);
/* Sets a bit for each axis that a call of a reduction reduces. */
sl_code sl_reduced_axes(const sl_call *call, unsigned *out_axes);
/* The total of no elements of an integer type or of bool, in that type's own range. */
int64_t sl_fold_integer_start(sl_dtype dtype, sl_fold fold);
