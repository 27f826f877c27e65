#include "nodes/layers/terms.h"

#include "nodes/math/ops.h"
#include "nodes/tensor/ops.h"

sl_dim sl_term_dim(sl_formula *f, const sl_value *x, int axis) {
    const int rank = x ? x->tensor.rank : 0, at = axis < 0 ? axis + rank : axis;
    return at >= 0 && at < rank ? x->tensor.shape[at] : sl_dim_fresh(f->graph->symbols, "size");
}

sl_value *sl_term_cast(sl_formula *f, const char *part, sl_value *x, sl_dtype to) {
    if (!x || x->tensor.dtype == to) return x;
    return sl_formula_add(f, part, &sl_op_cast, SL_OF(x), SL_SET({"to", {.integer = to}}));
}

sl_value *sl_term_transpose(sl_formula *f, const char *part, sl_value *x, const int64_t perm[],
                            int rank) {
    bool idle = x && x->tensor.rank == rank;
    for (int axis = 0; axis < rank; axis++) idle &= perm[axis] == axis;
    if (idle) return x;
    return sl_formula_add(f, part, &sl_op_transpose, SL_OF(x),
                          SL_SET({"perm", {.integers = perm, .count = rank}}));
}

sl_value *sl_term_unsqueeze(sl_formula *f, sl_value *x, const int64_t axes[], int count) {
    if (count == 0) return x;
    return sl_term_pair(f, "unsqueeze", &sl_op_unsqueeze, x, sl_formula_integers(f, axes, count));
}

sl_value *sl_term_pair(sl_formula *f, const char *part, const sl_op *op, sl_value *a, sl_value *b) {
    return sl_formula_add(f, part, op, SL_OF(a, b), NULL);
}

sl_value *sl_term_sizes(sl_formula *f, sl_value *x, int first, int end) {
    return sl_formula_add(f, "sizes", &sl_op_shape, SL_OF(x),
                          SL_SET({"start", {.integer = first}}, {"end", {.integer = end}}));
}

sl_value *sl_term_size(sl_formula *f, sl_value *x, int axis) {
    return sl_term_sizes(f, x, axis, axis == -1 ? SL_MAX_RANK : axis + 1);
}

sl_value *sl_term_number(sl_formula *f, int64_t size) { return sl_formula_integers(f, &size, 1); }

sl_value *sl_term_join(sl_formula *f, sl_value *const lists[], int count) {
    return sl_formula_add(f, "shape", &sl_op_concat, lists, count,
                          SL_SET({"axis", {.integer = 0}}));
}

sl_value *sl_term_reshape(sl_formula *f, const char *part, sl_value *x, sl_value *const lists[],
                          int count) {
    sl_value *shape = sl_term_join(f, lists, count);
    return sl_formula_add(f, part, &sl_op_reshape, SL_OF(x, shape),
                          SL_SET({"allowzero", {.integer = true}}));
}
