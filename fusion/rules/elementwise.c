/* Element-wise operators that feed each other. */
#include "fusion/rules/chain.h"

static sl_dim element_count(const sl_match *m, const sl_tensor *type) {
    return sl_dim_product(m->graph->symbols, type->shape, type->rank);
}

static const char *objection(const sl_match *m, const sl_node *node) {
    const sl_tensor *own = &node->out[0]->tensor, *whole = &m->root->out[0]->tensor;
    if (own->rank == SL_UNKNOWN_RANK || whole->rank == SL_UNKNOWN_RANK)
        return "the shapes are not known before a request";
    if (element_count(m, own) == element_count(m, whole)) return NULL;
    return "a value in between may be broadcast, and would be computed again for each copy";
}

static bool pattern(sl_match *m) { return sl_chain_take(m, sl_is_elementwise, objection); }
static const char *guard(sl_match *m) { return sl_chain_guard(m, objection); }

const sl_rule sl_rule_elementwise = {
    .name = "elementwise",
    .pattern = pattern,
    .guard = guard,
    .rewrite = sl_chain_rewrite,
};
