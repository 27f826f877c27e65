/* A transpose that only an element-wise operator, or a chain of them, reads. */
#include "fusion/rules/chain.h"
#include "nodes/tensor/ops.h"

static bool is_transpose(const sl_node *node) { return node->op == &sl_op_transpose; }

static const char *objection(const sl_match *m, const sl_node *node) {
    (void)m;
    bool known = node->out[0]->tensor.rank != SL_UNKNOWN_RANK;
    return known ? NULL : "the number of axes is not known before a request";
}

static bool pattern(sl_match *m) { return sl_chain_take(m, is_transpose, objection); }
static const char *guard(sl_match *m) { return sl_chain_guard(m, objection); }

const sl_rule sl_rule_transpose_elementwise = {
    .name = "transpose+mul",
    .pattern = pattern,
    .guard = guard,
    .rewrite = sl_chain_rewrite,
};
