#include "nodes/layers/ops.h"
#include "nodes/layers/terms.h"
#include "nodes/math/elementwise.h"
#include "nodes/math/ops.h"
#include "nodes/nn/ops.h"

enum { A, B, C };
enum { TRANS_A, TRANS_B, ALPHA, BETA };

/* Swaps the last two axes. */
static sl_value *transposed(sl_formula *f, const char *part, sl_value *x, bool wanted) {
    const int rank = x->tensor.rank == SL_UNKNOWN_RANK ? 2 : x->tensor.rank;
    if (!wanted || rank < 2) return x;
    int64_t perm[SL_MAX_RANK];
    for (int i = 0; i < rank; i++) perm[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
    return sl_term_transpose(f, part, x, perm, rank);
}

static sl_value *scaled(sl_formula *f, const char *part, sl_value *x, double factor) {
    if (factor == 1) return x;
    return sl_formula_add(f, part, &sl_op_scale, SL_OF(x), SL_SET({"factor", {.real = factor}}));
}

static sl_code lower(sl_graph *graph, sl_node *node, sl_status *st) {
    const int rank = node->in[B]->tensor.rank;
    if (rank != 2 && rank != SL_UNKNOWN_RANK)
        return sl_fail(st, SL_INVALID_INPUT, "B has rank %d; expected a matrix", rank);
    sl_formula formula = sl_formula_begin(graph, node, st), *f = &formula;
    const sl_attr *attr = node->attr;
    sl_value *a = transposed(f, "transA", node->in[A], attr[TRANS_A].integer);
    sl_value *b = transposed(f, "transB", node->in[B], attr[TRANS_B].integer);
    sl_value *y = scaled(f, "alpha", sl_term_pair(f, NULL, &sl_op_matmul, a, b), attr[ALPHA].real);
    if (node->in[C] && attr[BETA].real != 0)
        y = sl_term_pair(f, "add", &sl_op_add, y, scaled(f, "beta", node->in[C], attr[BETA].real));
    node->out[0] = y;
    return st->code;
}

static const sl_attribute attributes[] = {
    [TRANS_A] = {"trans_a", SL_ATTR_BOOL, "Transposes a first.", .onnx = "transA"},
    [TRANS_B] = {"trans_b", SL_ATTR_BOOL, "Transposes b first.", .onnx = "transB"},
    [ALPHA] = {"alpha", SL_ATTR_REAL, "The product's factor.", {.real = 1}},
    [BETA] = {"beta", SL_ATTR_REAL, "The factor of c, which at 0 is not read.", {.real = 1}},
    {0},
};

const sl_op sl_op_gemm = {
    .name = "gemm",
    .summary = "alpha * a @ b + beta * c, where b is a matrix.",
    .onnx = "Gemm",
    .inputs = (const sl_port[]){{"a", SL_NUMBERS, SL_PORT_T},
                                {"b", SL_NUMBERS, SL_PORT_T},
                                {"c", SL_NUMBERS, SL_PORT_T | SL_PORT_OPTIONAL},
                                {0}},
    .outputs = sl_same_output,
    .attributes = attributes,
    .lower = lower,
};
