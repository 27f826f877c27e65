#include "fusion/edit.h"

#include "nodes/tensor/ops.h"
#include "nodes/text/ops.h"

sl_node *sl_node_create_like(sl_graph *graph, const sl_node *like, const sl_op *op,
                             const char *name, sl_value *const inputs[], int input_count) {
    sl_node *node = name ? sl_node_create(graph, op, name, inputs, input_count) : NULL;
    if (!node || !like) return node;
    node->group = like->group;
    node->device = like->device;
    node->declined = like->declined;
    node->place = like->place;
    node->ignores_padding = like->ignores_padding;
    return node;
}

sl_node *sl_node_create_twin(sl_graph *graph, const sl_node *like, const sl_op *op,
                             sl_value *const inputs[], int input_count) {
    sl_node *node = sl_node_create_like(graph, like, op, like->name, inputs, input_count);
    if (!node) return NULL;
    for (int i = 0; i < sl_attribute_count(op->attributes); i++) node->attr[i] = like->attr[i];
    node->rule = like->rule;
    return node;
}

sl_code sl_graph_insert_twin(sl_graph *graph, sl_node *twin, const sl_node *like, sl_node *before,
                             sl_status *st) {
    if (!twin) return sl_no_memory(st);
    SL_TRY(sl_graph_insert(graph, twin, before, like->out_count, st));
    SL_EACH (name, like->fused) {
        if (!sl_array_push(&twin->fused, *name)) return sl_no_memory(st);
    }
    return SL_OK;
}

bool sl_node_set_integers(sl_graph *graph, sl_node *node, const char *name, const int64_t values[],
                          int count) {
    sl_attr *attr = sl_node_attr(node, name);
    attr->integers = sl_region_copy(&graph->region, values, (size_t)count * sizeof(int64_t));
    attr->count = count;
    return attr->integers != NULL;
}

bool sl_spell_shape(const sl_graph *graph, const sl_tensor *x, const sl_tensor *y,
                    int64_t out_shape[]) {
    if (x->rank == SL_UNKNOWN_RANK || y->rank == SL_UNKNOWN_RANK ||
        sl_dim_product(graph->symbols, x->shape, x->rank) !=
            sl_dim_product(graph->symbols, y->shape, y->rank))
        return false;
    int open = 0;
    for (int axis = 0; axis < y->rank; axis++) {
        sl_dim size = y->shape[axis];
        if (size == 0) return false;
        bool kept = axis < x->rank && x->shape[axis] == size;
        out_shape[axis] = sl_dim_known(graph->symbols, size) ? size : kept ? 0 : -1;
        open += out_shape[axis] == -1;
    }
    return open <= 1;
}

bool sl_node_is_glue(const sl_node *node) {
    return node->op == &sl_op_pad_ragged || node->op == &sl_op_sizes;
}
