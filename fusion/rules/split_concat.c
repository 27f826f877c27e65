/* Pieces of one value, each through at most one element-wise node, joined in any order. */
#include <limits.h>

#include "fusion/rules/pieces.h"
#include "nodes/tensor/ops.h"
#include "nodes/tensor/regroup.h"

/* How regroup finds a piece: by numbers where parts is 0, else as part number cut.first. */
typedef struct {
    sl_cut cut;
    int64_t parts;
    bool round_up;
} spelling;

static bool spell(const sl_match *m, const sl_piece *piece, spelling *out) {
    const sl_pieces *pieces = m->notes;
    sl_symbols *symbols = m->graph->symbols;
    sl_dim whole = pieces->source->tensor.shape[pieces->cut_axis];
    sl_cut cut = piece->cut;
    bool fits = sl_piece_always_fits(m, piece);
    *out = (spelling){cut};
    if (sl_dim_known(symbols, whole))
        return fits && sl_dim_known(symbols, cut.first) && sl_dim_known(symbols, cut.count);
    sl_dim parts = sl_dim_div(symbols, whole, cut.count),
           index = sl_dim_div(symbols, cut.first, cut.count);
    *out = (spelling){{index, 1}, parts};
    if (fits && cut.step == 1 && sl_dim_known(symbols, parts) && sl_dim_known(symbols, index) &&
        parts <= INT_MAX && index >= 0 && index < parts &&
        sl_dim_mul(symbols, cut.count, parts) == whole &&
        sl_dim_mul(symbols, cut.count, index) == cut.first)
        return true;
    /* Given the split's own terms, regroup refuses what the split would. */
    const sl_node *split = piece->cutter;
    if (split->op != &sl_op_split || split->in[1]) return false;
    *out = (spelling){{piece->port, 1}, split->out_count, split->attr[1].given};
    return true;
}

static const char *step_objection(const sl_piece *piece) {
    const sl_value *y = piece->step->out[0];
    const sl_tensor *x = &piece->cutter->out[piece->port]->tensor;
    if (y->readers.count > 1 || y->exported)
        return "the result of a piece's operator is also read elsewhere";
    if (y->tensor.dtype != x->dtype) return "a piece's operator changes its type";
    if (!sl_tensor_same_shape(&y->tensor, x)) return "a piece's operator broadcasts it";
    for (int i = 0; i < piece->step->in_count; i++) {
        const sl_value *operand = piece->step->in[i];
        if (sl_value_constant(operand) && sl_tensor_count(&operand->tensor) != 1 &&
            !sl_value_is_row(operand, x->shape[x->rank - 1]))
            return "a piece's constant is neither one number nor one per column";
    }
    return NULL;
}

static bool pattern(sl_match *m) { return sl_match_pieces(m, true) != NULL; }

static const char *guard(sl_match *m) {
    const sl_pieces *pieces = m->notes;
    spelling first = {0}, own;
    for (int i = 0; i < pieces->count; i++) {
        const char *objection = pieces->at[i].step ? step_objection(&pieces->at[i]) : NULL;
        if (objection) return objection;
        bool spelt = spell(m, &pieces->at[i], &own);
        if (i == 0) first = own;
        if (!spelt || own.parts != first.parts || own.round_up != first.round_up)
            return "the cuts vary with the request, and are not into equal parts";
    }
    return NULL;
}

/* Appends the node's constants to the inputs, and returns the new number of those. */
static int describe_step(const sl_node *node, sl_piece_step *step, sl_value *inputs[], int count) {
    sl_piece_step_init(step, node);
    for (int i = 0; i < node->in_count; i++) {
        step->operands[i] = node->in[i] ? 0 : SL_NO_OPERAND;
        if (!sl_value_constant(node->in[i])) continue;
        step->operands[i] = count;
        inputs[count++] = node->in[i];
    }
    return count;
}

static bool set_table(sl_match *m, sl_node *node, const char *name, const void *rows,
                      size_t bytes) {
    return sl_node_set_integers(m->graph, node, name, rows, (int)(bytes / sizeof(int64_t)));
}

static sl_code rewrite(sl_match *m) {
    const sl_pieces *pieces = m->notes;
    size_t count = (size_t)pieces->count, step_count = 0;
    sl_cut *cuts = sl_match_alloc(m, count, sizeof *cuts);
    sl_piece_step *steps = sl_match_alloc(m, count, sizeof *steps);
    sl_value **inputs = sl_match_alloc(m, 1 + count * SL_PIECE_OPERANDS, sizeof(sl_value *));
    if (!cuts || !steps || !inputs) return sl_no_memory(m->st);
    int input_count = 1;
    spelling spelt = {0};
    inputs[0] = pieces->source;
    for (size_t i = 0; i < count; i++) {
        spell(m, &pieces->at[i], &spelt);
        cuts[i] = spelt.cut;
        if (!pieces->at[i].step) continue;
        input_count = describe_step(pieces->at[i].step, &steps[i], inputs, input_count);
        step_count = count;
    }
    sl_node *node = sl_match_create(m, &sl_op_regroup, NULL, inputs, input_count);
    if (!node || !set_table(m, node, "cuts", cuts, count * sizeof *cuts) ||
        !set_table(m, node, "steps", steps, step_count * sizeof *steps))
        return sl_no_memory(m->st);
    sl_node_attr(node, "cut_axis")->integer = pieces->cut_axis;
    sl_node_attr(node, "joined_axis")->integer = pieces->joined_axis;
    sl_node_attr(node, "drop")->integer = pieces->drop;
    sl_node_attr(node, "stack")->integer = pieces->stack;
    sl_node_attr(node, "parts")->integer = spelt.parts;
    sl_node_attr(node, "round_up")->integer = spelt.round_up;
    return sl_match_replace(m, node);
}

const sl_rule sl_rule_split_concat = {
    .name = "split+concat",
    .roots = {&sl_op_concat, &sl_op_stack},
    .pattern = pattern,
    .guard = guard,
    .rewrite = rewrite,
};
