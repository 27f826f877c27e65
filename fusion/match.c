#include "fusion/match.h"

#include <math.h>
#include <string.h>

#include "engine/alloc.h"
#include "engine/device.h"

sl_node *sl_match_take(sl_match *m, const sl_value *value, const sl_op *op) {
    sl_node *node = value ? value->producer : NULL;
    if (!node || node->op != op) return NULL;
    for (int i = 0; i < m->count; i++)
        if (m->nodes[i] == node) return node;
    return m->count < SL_MOST_MATCHED ? (m->nodes[m->count++] = node) : NULL;
}

sl_node *sl_match_through(sl_match *m, const sl_value *value, const sl_op *op) {
    sl_sweep *sweep = m->sweep;
    sl_node *node = value ? value->producer : NULL;
    if (!node || node->op != op) return NULL;
    const int *key = &node->out[0]->id;
    if (sl_map_get(&sweep->is_source, key, sizeof *key) ||
        (sl_array_push(&sweep->sources, node) &&
         sl_map_put(&sweep->is_source, key, sizeof *key, node)))
        return node;
    sweep->out_of_memory = true;
    return NULL;
}

void *sl_match_alloc(sl_match *m, size_t count, size_t size) {
    void *memory = sl_region_alloc(&m->sweep->region, count, size);
    m->sweep->out_of_memory |= !memory;
    return memory;
}

void *sl_match_remember(sl_match *m, sl_map *map, const void *key, size_t key_size, void *value) {
    if (value && sl_map_put(map, key, key_size, value)) return value;
    m->sweep->out_of_memory = true;
    return NULL;
}

bool sl_value_is_plain(const sl_value *value) {
    return value->tensor.rank != SL_UNKNOWN_RANK && value->tensor.layout != SL_RAGGED &&
           !value->symbolic;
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
    for (size_t i = 0; i < sl_match_size(m); i++) {
        const sl_node *old = sl_match_at(m, i);
        node->ignores_padding &= old->ignores_padding;
        if (old->declined) node->declined = old->declined;
    }
    node->rule = m->rule->name;
    return node;
}

sl_node *sl_match_create_helper(sl_match *m, const sl_op *op, const char *suffix,
                                sl_value *const inputs[], int count) {
    const char *name = sl_region_format(&m->graph->region, "%s.%s", m->root->name, suffix);
    return sl_node_create_like(m->graph, m->root, op, name, inputs, count);
}

sl_code sl_match_insert(sl_match *m, sl_node *node, sl_value **out_value) {
    if (!node) return sl_no_memory(m->st);
    SL_TRY(sl_graph_insert(m->graph, node, m->root, 0, m->st));
    *out_value = node->out[0];
    return SL_OK;
}

static bool is_unread(const sl_node *node) {
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i]->readers.count || node->out[i]->exported) return false;
    return true;
}

/* Takes the node out of the graph, but leaves it the names of its originals. */
static void unlink_node(sl_graph *graph, sl_node *node) {
    __typeof__(node->fused) fused = node->fused;
    node->fused.items = NULL;
    sl_graph_remove(graph, node);
    node->fused = fused;
}

static bool is_removed(const sl_node *node) { return !node->out[0]->producer; }

static void remove_unread(sl_match *m) {
    for (bool removed = true; removed;) {
        removed = false;
        for (size_t i = 0; i < sl_match_size(m); i++) {
            sl_node *node = sl_match_at(m, i);
            if (is_removed(node) || !is_unread(node)) continue;
            unlink_node(m->graph, node);
            removed = true;
        }
    }
}

/* The longest list moves over whole, so that a chain that grows node by node is never copied. */
static bool inherit_originals(sl_node *heir, const sl_match *m) {
    sl_node *longest = m->root;
    for (size_t i = 0; i < sl_match_size(m); i++) {
        sl_node *old = sl_match_at(m, i);
        if (is_removed(old) && old->fused.count > longest->fused.count) longest = old;
    }
    if (longest->fused.count) {
        heir->fused = longest->fused;
        longest->fused.items = NULL;
    }
    for (size_t i = sl_match_size(m); i-- > 0;) {
        const sl_node *old = sl_match_at(m, i);
        if (!is_removed(old)) continue;
        if (old->fused.count == 0 && !sl_array_push(&heir->fused, old->name)) return false;
        SL_EACH (name, old->fused) {
            if (!sl_array_push(&heir->fused, *name)) return false;
        }
    }
    return true;
}

sl_code sl_match_bypass_all(sl_match *m, sl_value *const values[]) {
    for (int i = 0; i < m->root->out_count; i++)
        if (!sl_graph_replace(m->graph, m->root->out[i], values[i])) return sl_no_memory(m->st);
    remove_unread(m);
    bool recorded = !m->made || inherit_originals(m->made, m);
    for (size_t i = 0; i < sl_match_size(m); i++) {
        sl_node *old = sl_match_at(m, i);
        if (!is_removed(old)) continue;
        sl_free(old->fused.items);
        memset(&old->fused, 0, sizeof old->fused);
    }
    return recorded ? SL_OK : sl_no_memory(m->st);
}

sl_code sl_match_bypass(sl_match *m, sl_value *value) { return sl_match_bypass_all(m, &value); }

static bool costs_device_a_node(const sl_match *m, const sl_node *node, sl_text *out_reason) {
    if (!node->device || sl_device_supports(node->device, node, out_reason)) return false;
    sl_text ignored;
    for (size_t i = 0; i < sl_match_size(m); i++)
        if (sl_device_supports(node->device, sl_match_at(m, i), &ignored)) return true;
    return false;
}

sl_code sl_match_replace(sl_match *m, sl_node *node) {
    if (!node) return sl_no_memory(m->st);
    SL_TRY(sl_graph_insert(m->graph, node, m->root, m->root->out_count, m->st));
    for (int i = 0; i < m->root->out_count; i++) {
        const sl_tensor *old = &m->root->out[i]->tensor;
        sl_tensor *with = &node->out[i]->tensor;
        /* The readers were planned with this spelling of the shape. */
        if (!with->data) *with = sl_tensor_shaped(old->dtype, old->rank, old->shape);
    }
    sl_text reason;
    if (costs_device_a_node(m, node, &reason)) {
        sl_graph_remove(m->graph, node);
        m->refused = sl_region_format(&m->graph->region,
                                      "the fused node would leave its device: %s", reason.text);
        return m->refused ? SL_OK : sl_no_memory(m->st);
    }
    m->made = node;
    return sl_match_bypass_all(m, node->out);
}
