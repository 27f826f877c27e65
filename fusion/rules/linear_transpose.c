/* A transpose that feeds a product becomes the strides at which the product reads its operand, or
 * at which a constant is packed. */
#include "engine/infer.h"
#include "fusion/rules/product.h"
#include "nodes/tensor/ops.h"
#include "nodes/tensor/shapes.h"

static sl_node *transpose_of(const sl_value *value) {
    sl_node *node = value->producer;
    bool found = node && node->op == &sl_op_transpose && value->tensor.rank != SL_UNKNOWN_RANK;
    return found && !value->tensor.data ? node : NULL;
}

/* Where the transposed copy may be made anyway, it is the cheaper one to read. */
static const char *objection(const sl_match *m, const sl_node *transpose) {
    if (!sl_nodes_are_together(transpose, m->root) && !sl_node_waits(transpose))
        return "its nodes are in different groups";
    bool only_products = !transpose->out[0]->exported;
    for (size_t i = 0; only_products && i < transpose->out[0]->readers.count; i++)
        only_products = sl_op_multiplies(transpose->out[0]->readers.items[i]->op);
    return only_products ? NULL : "the transposed value is also read elsewhere";
}

static bool pattern(sl_match *m) {
    return m->root->out[0]->tensor.rank != SL_UNKNOWN_RANK &&
           (transpose_of(m->first) || transpose_of(m->second));
}

/* Each operand goes its own way, and m->node[1 + side] is its transpose if that is to go. */
static const char *guard(sl_match *m) {
    const char *reason = NULL;
    for (int side = 0; side < 2; side++) {
        sl_node *transpose = transpose_of(m->root->in[side]);
        const char *against = transpose ? objection(m, transpose) : NULL;
        if (against) reason = against;
        m->node[1 + side] = against ? NULL : transpose;
    }
    return m->node[1] || m->node[2] ? NULL : reason;
}

/* Puts the transpose before any that the product has on that side already. */
static bool add_perm(sl_graph *graph, sl_node *product, int side, const sl_node *transpose) {
    const sl_attr *outer = &product->attr[SL_LINEAR_PERM_A + side];
    const int rank = transpose->out[0]->tensor.rank;
    int64_t perm[SL_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        int64_t between = outer->given ? outer->integers[axis] : axis;
        perm[axis] = sl_transpose_source(transpose->attr, rank, (int)between);
    }
    return sl_node_set_integers(graph, product, side ? "perm_b" : "perm_a", perm, rank);
}

static sl_code rewrite(sl_match *m) {
    sl_note_product(m, m->root);
    for (int side = 0; side < 2; side++) {
        if (!m->node[1 + side]) continue;
        /* Only now, since a constant's transpose may stand in any group. */
        if (!sl_match_through(m, m->value[side], &sl_op_transpose)) return sl_no_memory(m->st);
        m->value[side] = m->node[1 + side]->in[0];
    }
    sl_node *node = sl_create_product(m);
    for (int side = 0; node && side < 2; side++)
        if (m->node[1 + side] && !add_perm(m->graph, node, side, m->node[1 + side])) node = NULL;
    return sl_match_replace(m, node);
}

const sl_rule sl_rule_linear_transpose = {
    .name = "transpose+matmul",
    .roots = {&sl_op_matmul, &sl_op_linear, &sl_op_product},
    .pattern = pattern,
    .guard = guard,
    .rewrite = rewrite,
};
