#include <inttypes.h>

#include "nodes/layers/ops.h"
#include "nodes/layers/terms.h"
#include "nodes/math/elementwise.h"
#include "nodes/math/ops.h"

enum { AXIS, P };

static sl_code lower(sl_graph *graph, sl_node *node, sl_status *st) {
    const int64_t p = node->attr[P].integer;
    if (p != 1 && p != 2)
        return sl_fail(st, SL_INVALID_INPUT, "p is %" PRId64 "; expected 1 or 2", p);
    sl_formula formula = sl_formula_begin(graph, node, st), *f = &formula;
    const sl_dtype given = node->in[0]->tensor.dtype, working = sl_working_type(given);
    sl_value *x = sl_term_cast(f, "x", node->in[0], working);
    sl_value *terms = p == 1 ? sl_formula_add(f, "abs", &sl_op_abs, SL_OF(x), NULL) : x;
    sl_value *norm = sl_term_pair(f, "norm", p == 1 ? &sl_op_reduce_sum : &sl_op_reduce_l2, terms,
                                  sl_term_number(f, node->attr[AXIS].integer));
    sl_value *none = sl_term_pair(f, "none", &sl_op_equal, norm, sl_formula_scalar(f, working, 0));
    norm = sl_formula_add(f, "divisor", &sl_op_where,
                          SL_OF(none, sl_formula_scalar(f, working, 1), norm), NULL);
    node->out[0] = sl_term_cast(f, "y", sl_term_pair(f, NULL, &sl_op_div, x, norm), given);
    return st->code;
}

static const sl_attribute attributes[] = {
    [AXIS] = {"axis", SL_ATTR_INTEGER, "The axis that is normalised.", {.integer = -1}},
    [P] = {"p",
           SL_ATTR_INTEGER,
           "1 for the sum of sizes, 2 for the Euclidean norm.",
           {.integer = 2}},
    {0},
};

const sl_op sl_op_lp_normalization = {
    .name = "lp_normalization",
    .summary = "x divided by its norm along one axis; zeros stay zeros.",
    .onnx = "LpNormalization",
    .inputs = sl_float_input,
    .outputs = sl_same_output,
    .attributes = attributes,
    .lower = lower,
};
