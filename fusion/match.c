#include "fusion/match.h"

#include <math.h>
#include <string.h>

sl_node *sl_match_take(sl_match *m, const sl_value *value, const sl_op *op) {
    sl_node *node = value ? value->producer : NULL;
    if (!node || node->op != op) return NULL;
    for (int i = 0; i < m->count; i++)
        if (m->nodes[i] == node) return node;
    return m->count < SL_MOST_MATCHED ? (m->nodes[m->count++] = node) : NULL;
}

bool sl_value_scalar(const sl_value *value, double *out_number) {
    if (!sl_value_constant(value) || sl_tensor_count(&value->tensor) != 1 ||
        !sl_dtype_in(value->tensor.dtype, SL_NUMBERS))
        return false;
    *out_number = sl_tensor_real(&value->tensor, 0);
    return true;
}

bool sl_value_near(const sl_value *value, double wanted) {
    double number;
    return sl_value_scalar(value, &number) && fabs(number - wanted) <= 1e-6 * fabs(wanted);
}

sl_value *sl_operand_beside(const sl_node *node, double wanted) {
    if (!node || node->in_count != 2) return NULL;
    return sl_value_near(node->in[1], wanted)   ? node->in[0]
           : sl_value_near(node->in[0], wanted) ? node->in[1]
                                                : NULL;
}

bool sl_value_is_row(const sl_value *value, sl_dim width) {
    const sl_tensor *tensor = &value->tensor;
    return sl_value_constant(value) && tensor->rank > 0 &&
           tensor->shape[tensor->rank - 1] == width && sl_tensor_count(tensor) == width;
}

bool sl_match_keeps_shape(const sl_match *m, const sl_value *value) {
    return sl_tensor_same_shape(&value->tensor, &m->root->out[0]->tensor);
}

sl_node *sl_match_create(sl_match *m, const sl_op *op, const sl_node *like,
                         sl_value *const inputs[], int count) {
    sl_node *node = sl_node_create_like(m->graph, m->root, op, m->root->name, inputs, count);
    if (!node) return NULL;
    if (like && like->op == op)
        memcpy(node->attr, like->attr,
               (size_t)sl_attribute_count(op->attributes) * sizeof(sl_attr));
    for (int i = 0; i < m->count; i++) node->ignores_padding &= m->nodes[i]->ignores_padding;
    node->rule = m->rule->name;
    return node;
}

static bool is_unread(const sl_node *node) {
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i]->readers.count || node->out[i]->exported) return false;
    return true;
}

static void remove_matched(sl_match *m) {
    for (bool removed = true; removed;) {
        removed = false;
        for (int i = 0; i < m->count; i++) {
            if (!m->nodes[i]->out[0]->producer || !is_unread(m->nodes[i])) continue;
            sl_graph_remove(m->graph, m->nodes[i]);
            removed = true;
        }
    }
}

/* Operands before their readers, as far as the order of taking tells. */
static bool record_originals(sl_node *node, const sl_match *m) {
    for (int i = m->count - 1; i >= 0; i--) {
        const sl_node *old = m->nodes[i];
        if (old->fused.count == 0 && !sl_array_push(&node->fused, old->name)) return false;
        SL_EACH (name, old->fused) {
            if (!sl_array_push(&node->fused, *name)) return false;
        }
    }
    return true;
}

sl_code sl_match_replace(sl_match *m, sl_node *node) {
    if (!node) return sl_no_memory(m->st);
    SL_TRY(sl_graph_insert(m->graph, node, m->root, m->root->out_count, m->st));
    if (!record_originals(node, m)) return sl_no_memory(m->st);
    for (int i = 0; i < m->root->out_count; i++) {
        sl_value *old = m->root->out[i], *with = node->out[i];
        /* The readers were planned with this spelling of the shape. */
        if (!with->tensor.data)
            with->tensor = sl_tensor_shaped(old->tensor.dtype, old->tensor.rank, old->tensor.shape);
        if (!sl_graph_replace(m->graph, old, with)) return sl_no_memory(m->st);
    }
    remove_matched(m);
    return SL_OK;
}

sl_code sl_match_bypass(sl_match *m, sl_value *value) {
    if (!sl_graph_replace(m->graph, m->root->out[0], value)) return sl_no_memory(m->st);
    remove_matched(m);
    return SL_OK;
}
