#include "fusion/cost.h"

#include "nodes/nn/matmul.h"
#include "nodes/spatial/conv.h"

enum { NOMINAL_SIZE = 32 };

/* A core streams, and a bus carries, some 10 GB/s. A round trip takes some 20 us. */
static const double byte_ns = 0.1, transferred_byte_ns = 0.1, multiply_add_ns = 0.02;
const double sl_guessed_round_trip_ns = 20e3 / NOMINAL_SIZE;

static int64_t one_row(void *context, sl_dim symbol) {
    return sl_graph_find_space(context, symbol) >= 0 ? 1 : NOMINAL_SIZE;
}

/* Multiply-adds for each element of the result. */
static sl_dim depth_of(const sl_graph *graph, const sl_node *node) {
    const sl_tensor *x = node->in_count && node->in[0] ? &node->in[0]->tensor : NULL;
    if (sl_op_multiplies(node->op) && x && x->rank > 0)
        return sl_matmul_depth(graph->symbols, node);
    const sl_tensor *filters = sl_op_is_convolution(node->op) ? &node->in[1]->tensor : NULL;
    if (filters && filters->rank > 0)
        return sl_dim_product(graph->symbols, filters->shape + 1, filters->rank - 1);
    return 0;
}

double sl_guess_node_ns(sl_graph *graph, const sl_node *node) {
    if (node->op->view) return 0;
    double bytes = (double)sl_value_bytes(graph, node->out[0], one_row, graph);
    int64_t depth = 0;
    sl_dim_evaluate(graph->symbols, depth_of(graph, node), one_row, graph, &depth);
    return bytes * byte_ns + bytes / sizeof(float) * (double)depth * multiply_add_ns;
}

double sl_guess_transfer_ns(sl_graph *graph, const sl_value *value) {
    return (double)sl_value_bytes(graph, value, one_row, graph) * transferred_byte_ns;
}
