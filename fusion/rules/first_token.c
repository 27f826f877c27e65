/* Where only each row's first token of a packed value is read, the node that makes it computes only
 * those. Applied again and again, this reaches back to the keys and values of the last attention.
 */
#include "fusion/match.h"
#include "fusion/rules/tokens.h"
#include "nodes/nn/encoder.h"

static bool is_layer(const sl_node *node) {
    return node->op == &sl_op_packed_attention && node->in[SL_ATTENTION_K];
}

static bool pattern(sl_match *m) {
    const sl_node *node = m->first->producer;
    if (!node || m->first->readers.count > 1 ||
        !(is_layer(node) || sl_is_token_wise(m->graph, node)))
        return false;
    m->node[0] = sl_match_take(m, m->first, node->op);
    return true;
}

static bool is_per_token(const sl_match *m, int input) {
    const sl_node *node = m->node[0];
    if (is_layer(node)) return input == SL_ATTENTION_Q;
    return sl_token_axes(m->graph, node, input) == 2;
}

static sl_code rewrite(sl_match *m) {
    const sl_node *old = m->node[0];
    sl_node *node = sl_node_create_twin(m->graph, old, old->op, old->in, old->in_count);
    for (int i = 0; node && i < old->in_count; i++) {
        if (!is_per_token(m, i)) continue;
        const char *name = sl_region_format(&m->graph->region, "%s.first_tokens", old->in[i]->name);
        sl_node *first = sl_node_create_like(m->graph, old, &sl_op_first_tokens, name,
                                             (sl_value *[]){old->in[i], m->second}, 2);
        if (!first) return sl_no_memory(m->st);
        SL_TRY(sl_graph_insert(m->graph, first, m->root, 0, m->st));
        node->in[i] = first->out[0];
    }
    if (node && is_layer(old)) node->attr[SL_ATTENTION_FIRST_ONLY].integer = true;
    return sl_match_replace(m, node);
}

const sl_rule sl_rule_first_token = {
    .name = "first_token",
    .roots = {&sl_op_first_tokens},
    .pattern = pattern,
    .rewrite = rewrite,
};
