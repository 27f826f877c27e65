/* The parts of these operators' shape rules that fused operators and fusion rules share. */
#pragma once

#include "engine/op.h"

/* What is taken from one axis. */
typedef struct {
    sl_dim first, step, count;
} sl_cut;

typedef struct {
    bool known; /* false where the axes are symbolic; the rest then means nothing */
    sl_cut cuts[SL_MAX_RANK];
    unsigned dropped; /* a bit for each axis */
} sl_slicing;

/* What a call of slice takes from each axis of its input. */
sl_code sl_slice_resolve(const sl_call *call, sl_slicing *out);

/* Cuts an axis of input 0 into `parts` of out_size, but for the last, which has out_last. It may be
 * the smaller only with round_up. */
sl_code sl_split_evenly(const sl_call *call, int axis, int parts, bool round_up, sl_dim *out_size,
                        sl_dim *out_last);

/* Gives a shape and its strides a new axis of size 1. The rank is below SL_MAX_RANK. */
void sl_insert_axis(sl_tensor *tensor, int axis);
/* Grows `whole` by a piece of its rank; false if their other axes differ. */
bool sl_join_shapes(sl_symbols *symbols, sl_tensor *whole, const sl_tensor *piece, int axis);

/* map_axis for a reshape from x to y. */
int sl_reshaped_axis(sl_symbols *symbols, const sl_tensor *x, const sl_tensor *y, int axis);

/* The axis of its input, of that rank, that becomes `axis` of a transpose's output. */
int sl_transpose_source(const sl_attr *perm, int rank, int axis);
