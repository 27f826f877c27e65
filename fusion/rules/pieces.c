#include "fusion/rules/pieces.h"

#include "engine/infer.h"
#include "nodes/tensor/ops.h"
#include "nodes/tensor/regroup.h"

/* The axis that a concat, stack or split names. */
static int axis_of(const sl_node *node) {
    int axis = (int)node->attr[0].integer;
    return axis < 0 ? axis + node->out[0]->tensor.rank : axis;
}

/* Where each output of a split starts, and then where the last one ends. */
static const sl_dim *bounds_of(sl_match *m, const sl_node *split) {
    const int *key = &split->out[0]->id;
    sl_dim *bounds = sl_map_get(&m->sweep->by_node, key, sizeof *key);
    if (bounds) return bounds;
    bounds = sl_match_alloc(m, (size_t)split->out_count + 1, sizeof *bounds);
    for (int i = 0; bounds && i < split->out_count; i++)
        bounds[i + 1] =
            sl_dim_add(m->graph->symbols, bounds[i], split->out[i]->tensor.shape[axis_of(split)]);
    return sl_match_remember(m, &m->sweep->by_node, key, sizeof *key, bounds);
}

/* These two give the axis that is cut, or -1. */
static int read_split(sl_match *m, const sl_value *value, sl_piece *piece) {
    const sl_node *split = piece->cutter;
    const sl_dim *bounds = bounds_of(m, split);
    if (!bounds) return -1;
    piece->port = value->id - split->out[0]->id;
    piece->cut = (sl_cut){bounds[piece->port], 1, value->tensor.shape[axis_of(split)]};
    return axis_of(split);
}

static int read_slice(sl_match *m, sl_piece *piece) {
    const sl_tensor *x = &piece->cutter->in[0]->tensor;
    sl_call call;
    sl_slicing s;
    if (sl_planned_call_init(&call, m->graph, piece->cutter, m->st) != SL_OK) {
        m->sweep->out_of_memory = true;
        return -1;
    }
    bool known = sl_slice_resolve(&call, &s) == SL_OK && s.known;
    sl_planned_call_deinit(&call);
    if (!known) return -1;
    unsigned touched = s.dropped;
    for (int a = 0; a < x->rank; a++)
        if (s.cuts[a].step != 1 || s.cuts[a].count != x->shape[a]) touched |= 1u << a;
    if (__builtin_popcount(touched) != 1) return -1;
    piece->cut = s.cuts[__builtin_ctz(touched)];
    if (piece->cut.count == 0 || piece->cut.count == 1) piece->cut.step = 1; /* it may be huge */
    return __builtin_ctz(touched);
}

/* The one operand of an element-wise node that is not a constant, or NULL. */
static sl_value *varying_operand(const sl_node *node) {
    sl_value *found = NULL;
    if (!node || !sl_piece_step_init(&(sl_piece_step){0}, node)) return NULL;
    for (int i = 0; i < node->in_count; i++) {
        if (!node->in[i] || sl_value_constant(node->in[i]) || node->in[i] == found) continue;
        if (found) return NULL;
        found = node->in[i];
    }
    return found;
}

static bool add_piece(sl_match *m, sl_pieces *pieces, const sl_value *value, bool with_steps) {
    sl_piece *piece = &pieces->at[pieces->count++];
    const sl_value *before = with_steps ? varying_operand(value->producer) : NULL;
    if (before) {
        piece->step = sl_match_through(m, value, value->producer->op);
        value = before;
    }
    piece->cutter = sl_match_through(m, value, &sl_op_split);
    if (!piece->cutter) piece->cutter = sl_match_through(m, value, &sl_op_slice);
    if (!piece->cutter || value->tensor.rank == SL_UNKNOWN_RANK) return false;
    sl_value *source = piece->cutter->in[0];
    int axis =
        piece->cutter->op == &sl_op_split ? read_split(m, value, piece) : read_slice(m, piece);
    bool drop = value->tensor.rank < source->tensor.rank;
    if (pieces->count == 1) {
        pieces->source = source;
        pieces->cut_axis = axis;
        pieces->drop = drop;
    }
    return axis >= 0 && source == pieces->source && axis == pieces->cut_axis &&
           drop == pieces->drop;
}

sl_pieces *sl_match_pieces(sl_match *m, bool with_steps) {
    const sl_node *root = m->root;
    if (root->out[0]->tensor.rank == SL_UNKNOWN_RANK) return NULL;
    sl_pieces *pieces =
        sl_match_alloc(m, 1, sizeof *pieces + (size_t)root->in_count * sizeof(sl_piece));
    if (!pieces) return NULL;
    pieces->joined_axis = axis_of(root);
    pieces->stack = root->op == &sl_op_stack;
    for (int i = 0; i < root->in_count; i++)
        if (!add_piece(m, pieces, root->in[i], with_steps)) return NULL;
    return m->notes = sl_value_is_plain(pieces->source) ? pieces : NULL;
}

bool sl_piece_always_fits(const sl_match *m, const sl_piece *piece) {
    const sl_pieces *pieces = m->notes;
    const sl_node *cutter = piece->cutter;
    sl_symbols *symbols = m->graph->symbols;
    sl_dim whole = pieces->source->tensor.shape[pieces->cut_axis];
    if (cutter->op == &sl_op_slice)
        return sl_dim_known(symbols, piece->cut.step) && (!pieces->drop || piece->cut.count == 1);
    const int *key = &cutter->out[0]->id;
    const sl_dim *bounds = sl_map_get(&m->sweep->by_node, key, sizeof *key);
    if (bounds[cutter->out_count] != whole) return false;
    /* Rounding up can leave less than nothing for the last of three or more parts. */
    if (!cutter->in[1] && cutter->out_count <= 2) return true;
    return sl_dim_never_negative(symbols, piece->cut.count) &&
           sl_dim_never_negative(
               symbols, cutter->out[cutter->out_count - 1]->tensor.shape[pieces->cut_axis]);
}
