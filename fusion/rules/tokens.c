#include "fusion/rules/tokens.h"

#include "engine/infer.h"

int sl_token_axes(const sl_graph *graph, const sl_node *node, int input) {
    const sl_value *operand = node->in[input];
    if (!operand) return 0;
    const sl_tensor *x = &operand->tensor;
    if (x->rank == SL_UNKNOWN_RANK || operand->symbolic ||
        sl_port_at(node->op->inputs, input)->flags & SL_PORT_SIZE)
        return -1;
    int from[2] = {-1, -1}; /* the axes that become 0 and 1 */
    bool fixed = true;
    for (int axis = 0; axis < x->rank; axis++) {
        int to = sl_node_map_axis(graph, node, input, axis);
        if (to == 0 || to == 1) from[to] = axis;
        fixed &= sl_dim_known(graph->symbols, x->shape[axis]) &&
                 (x->shape[axis] == 1 || (to != 0 && to != 1));
    }
    if (fixed && sl_value_constant(operand)) return 0;
    if (!sl_dtype_in(x->dtype, SL_NUMBERS | SL_TYPE(SL_BOOL))) return -1;
    if (from[0] == 0 && from[1] == 1) return 2;
    return from[0] < 0 && from[1] == 0 && x->rank < SL_MAX_RANK ? 1 : fixed ? 0 : -1;
}

bool sl_is_token_wise(const sl_graph *graph, const sl_node *node) {
    const sl_tensor *y = &node->out[0]->tensor;
    bool any = false;
    if (node->out_count != 1 || y->rank < 2) return false;
    for (int i = 0; i < node->in_count; i++) {
        int axes = sl_token_axes(graph, node, i);
        if (axes < 0) return false;
        /* An axis may also map to one that is a multiple of it. */
        const sl_dim *own = axes ? node->in[i]->tensor.shape + axes - 1 : NULL;
        any |= axes && *own == y->shape[1] && (axes == 1 || own[-1] == y->shape[0] || own[-1] == 1);
    }
    return any;
}
