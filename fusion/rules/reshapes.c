/* Two nodes in a row that change only the shape. */
#include "fusion/match.h"
#include "nodes/tensor/ops.h"
#include "nodes/tensor/shapes.h"

extern const sl_rule sl_rule_reshapes;

static bool pattern(sl_match *m) {
    for (const sl_op *const *op = sl_rule_reshapes.roots; *op && !m->node[0]; op++)
        m->node[0] = sl_match_take(m, m->first, *op);
    return m->node[0] && sl_value_is_plain(m->node[0]->in[0]) && sl_value_is_plain(m->first) &&
           sl_value_is_plain(m->root->out[0]);
}

static sl_dim count_of(const sl_match *m, const sl_tensor *tensor) {
    return sl_dim_product(m->graph->symbols, tensor->shape, tensor->rank);
}

static bool loses_an_axis(const sl_match *m, const sl_tensor *x, const sl_tensor *y) {
    sl_symbols *symbols = m->graph->symbols;
    for (int a = 0; a < x->rank; a++) {
        if (sl_dim_known(symbols, x->shape[a])) continue;
        int kept = sl_reshaped_axis(symbols, x, &m->first->tensor, a);
        if (kept != SL_AXIS_MIXED) kept = sl_reshaped_axis(symbols, &m->first->tensor, y, kept);
        if (kept != SL_AXIS_MIXED && kept != sl_reshaped_axis(symbols, x, y, a)) return true;
    }
    return false;
}

/* Beside a size that is kept and may be 0, what -1 stands for is a guess. */
static bool is_ambiguous(const int64_t shape[], int rank) {
    bool kept = false, open = false;
    for (int a = 0; a < rank; a++) {
        kept |= shape[a] == 0;
        open |= shape[a] == -1;
    }
    return kept && open;
}

static const char *guard(sl_match *m) {
    const sl_tensor *x = &m->node[0]->in[0]->tensor, *y = &m->root->out[0]->tensor;
    int64_t shape[SL_MAX_RANK];
    if (count_of(m, x) != count_of(m, &m->first->tensor) || count_of(m, x) != count_of(m, y))
        return "some sizes of request cannot be reshaped";
    if (sl_tensor_same_shape(x, y)) return NULL;
    if (!sl_spell_shape(m->graph, x, y, shape) || is_ambiguous(shape, y->rank))
        return "one list of numbers cannot give the result's shape";
    return loses_an_axis(m, x, y) ? "one reshape would hide which axis holds the rows" : NULL;
}

static sl_code rewrite(sl_match *m) {
    sl_value *x = m->node[0]->in[0];
    const sl_tensor *y = &m->root->out[0]->tensor;
    if (sl_match_keeps_shape(m, x)) return sl_match_bypass(m, x);
    int64_t shape[SL_MAX_RANK];
    sl_spell_shape(m->graph, &x->tensor, y, shape);
    sl_value *inputs[] = {x, sl_graph_integers(m->graph, m->root->name, shape, y->rank)};
    if (!inputs[1]) return sl_no_memory(m->st);
    return sl_match_replace(m, sl_match_create(m, &sl_op_reshape, NULL, inputs, 2));
}

const sl_rule sl_rule_reshapes = {
    .name = "reshapes",
    .roots = {&sl_op_reshape, &sl_op_flatten, &sl_op_squeeze, &sl_op_unsqueeze},
    .simplifies = true,
    .pattern = pattern,
    .guard = guard,
    .rewrite = rewrite,
};
