/* Keeps a convolution network in [images, ..., channels]. A convolution that leads to another takes
 * that order, with a transpose before it and one back after it. Each node that can then moves ahead
 * of the transpose back, so in one walk that sinks to where the network ends. */
#include "fusion/rules/conv.h"
#include "fusion/rules/last_twins.h"
#include "nodes/tensor/ops.h"
#include "nodes/tensor/shapes.h"

enum { MOST_VISITED = 64 };

static const char name[] = "channels_last";

/* Whether the node is a transpose from that order, or with `to_last` into it. */
static bool moves_channels(const sl_node *node, bool to_last) {
    if (!node || node->op != &sl_op_transpose || !sl_value_is_plain(node->in[0])) return false;
    const int rank = node->in[0]->tensor.rank;
    for (int a = 0; a < rank; a++) {
        const int last = sl_axis_with_channels_last(a, rank);
        if (sl_transpose_source(node->attr, rank, to_last ? last : a) != (to_last ? a : last))
            return false;
    }
    return rank >= 3;
}

static bool is_way_back(const sl_node *node, const sl_node *reader) {
    return moves_channels(node, false) && sl_nodes_are_together(node, reader);
}

static bool leads_to_gain(const sl_node *node, int *budget) {
    for (int i = 0; i < node->out_count; i++) {
        SL_EACH (reader, node->out[i]->readers) {
            if (--*budget < 0) return false;
            if (!sl_nodes_are_together(*reader, node)) continue;
            if (moves_channels(*reader, true)) return true;
            const sl_last_twin *twin = sl_last_twin_of(*reader);
            if (twin && (twin->gains || leads_to_gain(*reader, budget))) return true;
        }
    }
    return false;
}

static int image_operands(const sl_node *node) {
    return sl_last_twin_of(node)->all_operands ? node->in_count : 1;
}

/* With the channels last. */
static int rank_of(const sl_node *node) {
    return (sl_last_twin_of(node)->all_operands ? node->out[0] : node->in[0])->tensor.rank;
}

static bool pattern(sl_match *m) {
    const sl_node *node = m->root;
    if (node->device || node->rule == name || !sl_last_twin_of(node) || sl_node_is_folded(node))
        return false;
    const bool convolves = sl_op_convolves(node->op);
    bool follows = false;
    for (int i = 0; i < image_operands(node); i++) {
        const sl_value *x = node->in[i];
        if (x && !sl_value_is_plain(x)) return false;
        if (!x || !is_way_back(x->producer, node) || x->tensor.rank != rank_of(node)) continue;
        follows |= convolves || x->producer->rule == name;
    }
    int budget = MOST_VISITED;
    return follows ||
           (convolves && (sl_winograd_side(m->graph, node) || leads_to_gain(node, &budget)));
}

static sl_code transpose(sl_match *m, bool to_last, sl_value **value) {
    const int rank = (*value)->tensor.rank;
    int64_t perm[SL_MAX_RANK];
    for (int a = 0; a < rank; a++) {
        const int last = sl_axis_with_channels_last(a, rank);
        perm[to_last ? last : a] = to_last ? a : last;
    }
    sl_node *node =
        sl_match_create_helper(m, &sl_op_transpose, to_last ? name : "channels_first", value, 1);
    if (!node || !sl_node_set_integers(m->graph, node, "perm", perm, rank))
        return sl_no_memory(m->st);
    if (!to_last) node->rule = name;
    return sl_match_insert(m, node, value);
}

/* One that is broadcast first gets the axes that it lacks, unless it is one number. */
static sl_code put_channels_last(sl_match *m, int rank, sl_value **value) {
    static const int64_t leading[SL_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    const sl_tensor *x = &(*value)->tensor;
    if (x->rank == rank && is_way_back((*value)->producer, m->root)) {
        *value = (*value)->producer->in[0];
        return SL_OK;
    }
    if (sl_dim_product(m->graph->symbols, x->shape, x->rank) == 1) return SL_OK;
    if (x->rank < rank) {
        sl_value *axes = sl_graph_integers(m->graph, m->root->name, leading, rank - x->rank);
        sl_value *const operands[] = {*value, axes};
        SL_TRY(sl_match_insert(
            m, axes ? sl_match_create_helper(m, &sl_op_unsqueeze, "axes", operands, 2) : NULL,
            value));
    }
    return transpose(m, true, value);
}

static sl_code make_twin(sl_match *m, sl_node **out_twin) {
    const sl_node *old = m->root;
    const sl_last_twin *how = sl_last_twin_of(old);
    sl_node *node = sl_node_create_like(m->graph, old, how->twin ? how->twin : old->op, old->name,
                                        old->in, old->in_count);
    if (!node) return sl_no_memory(m->st);
    for (int i = 0; i < sl_attribute_count(old->op->attributes); i++) node->attr[i] = old->attr[i];
    node->rule = sl_op_convolves(old->op) && old->rule ? old->rule : name;
    for (int i = 0; i < image_operands(old); i++)
        if (node->in[i]) SL_TRY(put_channels_last(m, rank_of(old), &node->in[i]));
    if (how->move_axes && !how->move_axes(&(sl_twinning){m->graph, old, node, rank_of(old)}))
        return sl_no_memory(m->st);
    *out_twin = node;
    return sl_graph_insert_twin(m->graph, node, old, m->root, m->st);
}

static sl_code rewrite(sl_match *m) {
    sl_node *twin;
    SL_TRY(make_twin(m, &twin));
    sl_value **results = sl_match_alloc(m, (size_t)twin->out_count, sizeof(sl_value *));
    if (!results) return sl_no_memory(m->st);
    for (int i = 0; i < twin->out_count; i++) {
        const sl_tensor *old = &m->root->out[i]->tensor;
        results[i] = twin->out[i];
        if (old->rank < rank_of(m->root)) continue;
        /* The readers were planned with this spelling of the shape. */
        const sl_tensor spelt = sl_move_channels(old, true);
        if (!twin->out[i]->tensor.data)
            twin->out[i]->tensor = sl_tensor_shaped(old->dtype, old->rank, spelt.shape);
        SL_TRY(transpose(m, false, &results[i]));
    }
    SL_TRY(sl_match_bypass_all(m, results));
    m->made = twin; /* only now, since it has its originals' names already */
    return SL_OK;
}

const sl_rule sl_rule_channels_last = {.name = name, .pattern = pattern, .rewrite = rewrite};
