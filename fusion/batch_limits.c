#include "fusion/passes.h"
#include "nodes/nn/matmul.h"

enum {
    /* As many as a product takes in one block of rows. More would read the weights no less often,
     * and push the activations out of the L2 cache. */
    TOKENS = 288,
    TEXTS = 128,
    PARTS = 512, /* in a queue: also the choice from which texts of one length are found */
    FEWEST_ROWS = 16,
    MOST_ROWS = 4096,
    NOMINAL_SIZE = 32,
};

/* Other batches aim at this much work, by a rough guess: nobody waits long behind one, and cutting
 * a request costs little beside it. */
static const double batch_ns = 50e6, byte_ns = 0.1, multiply_add_ns = 0.02;

static int64_t one_row(void *context, sl_dim symbol) {
    return symbol == ((const sl_graph *)context)->rows ? 1 : NOMINAL_SIZE;
}

static double row_ns(sl_graph *graph, const sl_stage *stage, const sl_node *node) {
    const sl_value *out = node->out[0];
    if ((out->row_axis == SL_NO_ROWS && !stage->total) || node->op->view) return 0;
    double bytes = (double)sl_value_bytes(graph, out, one_row, graph);
    const sl_tensor *x = node->in_count && node->in[0] ? &node->in[0]->tensor : NULL;
    int64_t depth = 0;
    if (sl_op_multiplies(node->op) && x && x->rank > 0)
        sl_dim_evaluate(graph->symbols, sl_matmul_depth(graph->symbols, node), one_row, graph,
                        &depth);
    const sl_tensor *filters = node->op == &sl_op_conv ? &node->in[1]->tensor : NULL;
    if (filters && filters->rank > 0)
        sl_dim_evaluate(graph->symbols,
                        sl_dim_product(graph->symbols, filters->shape + 1, filters->rank - 1),
                        one_row, graph, &depth);
    return bytes * byte_ns + bytes / sizeof(float) * (double)depth * multiply_add_ns;
}

static int64_t default_rows(sl_graph *graph, const sl_stage *stage) {
    if (stage->light || stage->ragged_input >= 0) return TEXTS;
    double ns = batch_ns / MOST_ROWS;
    SL_EACH (node, stage->span.nodes) ns += row_ns(graph, stage, *node);
    int64_t rows = FEWEST_ROWS;
    while (rows < MOST_ROWS && (double)rows * ns < batch_ns) rows *= 2;
    return rows;
}

void sl_choose_batch_limits(sl_plan *plan) {
    plan->part_rows = INT64_MAX;
    SL_EACH (stage, plan->stages) {
        sl_group *settings = &stage->settings;
        if (!settings->max_rows) settings->max_rows = default_rows(plan->graph, stage);
        if (!settings->max_tokens) settings->max_tokens = TOKENS;
        if (!settings->capacity) settings->capacity = PARTS;
        /* Texts travel one by one, so that each finds mates of its own length. */
        int64_t rows = stage->rows != SL_ROWS_FREE ? 0
                       : stage->ragged_input >= 0  ? 1
                                                   : settings->max_rows;
        plan->part_rows = SL_MIN(plan->part_rows, rows);
    }
}
