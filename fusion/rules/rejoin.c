/* All the pieces of a value, joined again in order along the axis that was cut. */
#include "fusion/rules/pieces.h"
#include "nodes/tensor/ops.h"

static bool pattern(sl_match *m) {
    const sl_pieces *pieces = sl_match_pieces(m, false);
    if (!pieces || pieces->cut_axis != pieces->joined_axis || pieces->drop != pieces->stack)
        return false;
    sl_dim end = 0;
    for (int i = 0; i < pieces->count; i++) {
        const sl_cut *cut = &pieces->at[i].cut;
        if (cut->count != 0 && (cut->first != end || cut->step != 1)) return false;
        end = sl_dim_add(m->graph->symbols, end, cut->count);
    }
    return end == pieces->source->tensor.shape[pieces->cut_axis];
}

static const char *guard(sl_match *m) {
    const sl_pieces *pieces = m->notes;
    for (int i = 0; i < pieces->count; i++)
        if (!sl_piece_always_fits(m, &pieces->at[i])) return "some sizes of request cannot be cut";
    return NULL;
}

static sl_code rewrite(sl_match *m) {
    return sl_match_bypass(m, ((const sl_pieces *)m->notes)->source);
}

const sl_rule sl_rule_rejoin = {
    .name = "rejoin",
    .roots = {&sl_op_concat, &sl_op_stack},
    .simplifies = true,
    .pattern = pattern,
    .guard = guard,
    .rewrite = rewrite,
};
