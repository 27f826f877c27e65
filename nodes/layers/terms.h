/* The steps that the layers' formulas share. `part` names the node, as for sl_formula_add. A value
 * may be of unknown rank, or NULL after a failure. */
#pragma once

#include "engine/formula.h"

/* The type that a formula computes in: 16-bit floats have neither fast products nor the range. */
static inline sl_dtype sl_working_type(sl_dtype dtype) {
    return dtype == SL_F16 || dtype == SL_BF16 ? SL_F32 : dtype;
}

/* What is known of a size; a symbol of its own if nothing is. The axis may be negative. */
sl_dim sl_term_dim(sl_formula *f, const sl_value *x, int axis);

/* These three add no node where it would change nothing. The first passes NULL on. */
sl_value *sl_term_cast(sl_formula *f, const char *part, sl_value *x, sl_dtype to);
sl_value *sl_term_transpose(sl_formula *f, const char *part, sl_value *x, const int64_t perm[],
                            int rank);
sl_value *sl_term_unsqueeze(sl_formula *f, sl_value *x, const int64_t axes[], int count);

sl_value *sl_term_pair(sl_formula *f, const char *part, const sl_op *op, sl_value *a, sl_value *b);

/* Sizes are lists of int64, which are constants or symbolic wherever the shapes are known. */
sl_value *sl_term_sizes(sl_formula *f, sl_value *x, int first, int end);
sl_value *sl_term_size(sl_formula *f, sl_value *x, int axis);
sl_value *sl_term_number(sl_formula *f, int64_t size);
sl_value *sl_term_join(sl_formula *f, sl_value *const lists[], int count);
/* x with the sizes in these lists. */
sl_value *sl_term_reshape(sl_formula *f, const char *part, sl_value *x, sl_value *const lists[],
                          int count);
