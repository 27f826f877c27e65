/* A transpose of a transpose, and a transpose that changes nothing. */
#include "fusion/match.h"
#include "nodes/tensor/ops.h"
#include "nodes/tensor/shapes.h"

/* The axis of value[0] that becomes `axis` of the result. node[0] is the first transpose, if any.
 */
static int source_axis(const sl_match *m, int axis) {
    int rank = m->first->tensor.rank;
    axis = sl_transpose_source(m->root->attr, rank, axis);
    return m->node[0] ? sl_transpose_source(m->node[0]->attr, rank, axis) : axis;
}

static bool changes_nothing(const sl_match *m) {
    const sl_tensor *x = &m->value[0]->tensor;
    for (int a = 0; a < x->rank; a++) {
        int from = source_axis(m, a);
        if (from != a && (x->shape[a] != 1 || x->shape[from] != 1)) return false;
    }
    return true;
}

static bool pattern(sl_match *m) {
    m->value[0] = m->first;
    if (!sl_value_is_plain(m->first)) return false;
    if (changes_nothing(m)) return true;
    m->node[0] = sl_match_through(m, m->first, &sl_op_transpose);
    if (!m->node[0]) return false;
    m->value[0] = m->node[0]->in[0];
    return sl_value_is_plain(m->value[0]);
}

static sl_code rewrite(sl_match *m) {
    if (changes_nothing(m)) return sl_match_bypass(m, m->value[0]);
    int64_t perm[SL_MAX_RANK];
    int rank = m->first->tensor.rank;
    for (int a = 0; a < rank; a++) perm[a] = source_axis(m, a);
    sl_node *node = sl_match_create(m, &sl_op_transpose, NULL, m->value, 1);
    if (!node || !sl_node_set_integers(m->graph, node, "perm", perm, rank))
        return sl_no_memory(m->st);
    return sl_match_replace(m, node);
}

const sl_rule sl_rule_transposes = {
    .name = "transposes",
    .roots = {&sl_op_transpose},
    .simplifies = true,
    .pattern = pattern,
    .rewrite = rewrite,
};
