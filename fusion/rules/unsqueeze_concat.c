/* A concat along the axis that each of its operands has just gained. */
#include "fusion/match.h"
#include "nodes/tensor/ops.h"

static bool pattern(sl_match *m) {
    for (int i = 0; i < m->root->in_count; i++) {
        const sl_node *node = sl_match_through(m, m->root->in[i], &sl_op_unsqueeze);
        if (!node || !sl_value_is_plain(node->in[0]) || !sl_value_constant(node->in[1]))
            return false;
    }
    return true;
}

static const char *guard(sl_match *m) {
    int rank = m->root->out[0]->tensor.rank;
    for (int i = 0; i < m->root->in_count; i++) {
        const sl_tensor *axes = &m->root->in[i]->producer->in[1]->tensor;
        if (sl_tensor_count(axes) != 1 ||
            (sl_tensor_integer(axes, 0) - m->root->attr[0].integer) % rank != 0)
            return "an operand gains an axis other than the joined one";
    }
    return NULL;
}

static sl_code rewrite(sl_match *m) {
    int count = m->root->in_count;
    sl_value **inputs = sl_match_alloc(m, (size_t)count, sizeof(sl_value *));
    if (!inputs) return sl_no_memory(m->st);
    for (int i = 0; i < count; i++) inputs[i] = m->root->in[i]->producer->in[0];
    sl_node *node = sl_match_create(m, &sl_op_stack, NULL, inputs, count);
    if (node) *sl_node_attr(node, "axis") = m->root->attr[0];
    return sl_match_replace(m, node);
}

const sl_rule sl_rule_unsqueeze_concat = {
    .name = "unsqueeze+concat",
    .roots = {&sl_op_concat},
    .simplifies = true,
    .pattern = pattern,
    .guard = guard,
    .rewrite = rewrite,
};
