#include "engine/graph.h"

#include <string.h>

#include "engine/alloc.h"
#include "engine/graph_parts.h"
#include "engine/infer.h"

enum { FIRST_FOLDING_CREDIT = 64 << 20, MOST_OUTPUTS = 1 << 16 };

int64_t sl_value_bytes(const sl_graph *graph, const sl_value *value, sl_symbol_lookup *lookup,
                       void *context) {
    const sl_tensor *type = &value->tensor;
    int64_t bytes = type->rank == SL_UNKNOWN_RANK ? 0 : (int64_t)sl_dtype_size(type->dtype);
    for (int axis = 0; axis < type->rank; axis++) {
        int64_t size;
        if (!sl_dim_evaluate(graph->symbols, type->shape[axis], lookup, context, &size)) return 0;
        bytes = sl_dim_mul(NULL, bytes, SL_MAX(size, 0));
    }
    return bytes;
}

int sl_graph_find_space(const sl_graph *graph, sl_dim symbol) {
    for (size_t i = 0; i < graph->spaces.count; i++)
        if (graph->spaces.items[i].symbol == symbol) return (int)i;
    return -1;
}

sl_graph *sl_graph_create(const char *name) {
    sl_graph *graph = sl_calloc(1, sizeof *graph);
    if (!graph) return NULL;
    graph->folding_credit = FIRST_FOLDING_CREDIT;
    graph->name = sl_region_format(&graph->region, "%s", name);
    graph->symbols = sl_symbols_create();
    if (graph->symbols) graph->rows = sl_dim_named(graph->symbols, "rows");
    if (graph->name && graph->symbols && !sl_symbols_failed(graph->symbols) &&
        sl_array_push(&graph->spaces, (sl_row_space){graph->rows, 1}))
        return graph;
    sl_graph_destroy(graph);
    return NULL;
}

sl_graph *sl_graph_add_subgraph(sl_graph *graph, const char *name) {
    sl_graph *inner = sl_calloc(1, sizeof *inner);
    if (!inner || !sl_array_push(&graph->subgraphs, inner)) {
        sl_free(inner);
        return NULL;
    }
    *inner = (sl_graph){.symbols = graph->symbols, .outer = graph, .rows = graph->rows};
    inner->name = sl_region_format(&inner->region, "%s", name);
    SL_EACH (space, graph->spaces) {
        if (!sl_array_push(&inner->spaces, *space)) return NULL;
    }
    return inner->name ? inner : NULL;
}

static void drop_values_from(sl_graph *graph, size_t first) {
    while (graph->values.count > first) {
        sl_value *value = graph->values.items[--graph->values.count];
        sl_tensor_release(&value->tensor);
        sl_free(value->readers.items);
    }
}

void sl_graph_destroy(sl_graph *graph) {
    if (!graph) return;
    SL_EACH_NODE (node, graph) sl_free(node->fused.items);
    sl_locals_deinit(&graph->prepared);
    drop_values_from(graph, 0);
    sl_free(graph->values.items);
    sl_free(graph->inputs.items);
    sl_free(graph->outputs.items);
    sl_free(graph->groups.items);
    sl_free(graph->spaces.items);
    SL_EACH (inner, graph->subgraphs) sl_graph_destroy(*inner);
    sl_free(graph->subgraphs.items);
    if (!graph->outer) sl_symbols_destroy(graph->symbols);
    sl_region_deinit(&graph->region);
    sl_free(graph);
}

sl_value *sl_graph_add_value(sl_graph *graph, const char *name) {
    sl_value *value = sl_region_alloc(&graph->region, 1, sizeof *value);
    if (!value || !name) return NULL;
    *value = (sl_value){.name = name, .id = (int)graph->values.count, .row_axis = SL_NO_ROWS};
    return sl_array_push(&graph->values, value) ? value : NULL;
}

sl_value *sl_graph_input(sl_graph *graph, const char *name, const sl_tensor *type, bool optional) {
    sl_value *value = sl_graph_add_value(graph, sl_region_format(&graph->region, "%s", name));
    if (!value) return NULL;
    value->tensor = sl_tensor_shaped(type->dtype, type->rank, type->shape);
    return sl_array_push(&graph->inputs, (sl_terminal){value->name, value, optional}) ? value
                                                                                      : NULL;
}

bool sl_graph_output(sl_graph *graph, const char *name, sl_value *value) {
    name = sl_region_format(&graph->region, "%s", name);
    if (!name || !sl_array_push(&graph->outputs, (sl_terminal){name, value, false})) return false;
    value->exported++;
    return true;
}

sl_value *sl_graph_constant(sl_graph *graph, const char *name, const sl_tensor *tensor) {
    sl_status st;
    sl_value *value = sl_graph_add_value(graph, sl_region_format(&graph->region, "%s", name));
    if (!value) return NULL;
    if (tensor->buffer)
        value->tensor = sl_tensor_share(tensor);
    else if (sl_tensor_clone(tensor, &value->tensor, &st) != SL_OK)
        return NULL;
    /* Narrow weights are first widened to float32, and then treated like the others. */
    graph->folding_credit += sl_dtype_size(tensor->dtype) < sizeof(float)
                                 ? 3 * (int64_t)sizeof(float) * sl_tensor_count(tensor)
                                 : 2 * sl_tensor_bytes(tensor);
    return value;
}

sl_value *sl_graph_integers(sl_graph *graph, const char *name, const int64_t values[], int count) {
    sl_tensor list = sl_tensor_shaped(SL_I64, count >= 0, (sl_dim[]){count});
    sl_tensor_attach(&list, (void *)values);
    return sl_graph_constant(graph, name, &list);
}

sl_group *sl_graph_group(sl_graph *graph, const char *name) {
    SL_EACH (group, graph->groups) {
        if (strcmp((*group)->name, name) == 0) return *group;
    }
    sl_group *added = sl_region_alloc(&graph->region, 1, sizeof *added);
    if (!added) return NULL;
    added->name = sl_region_format(&graph->region, "%s", name);
    return added->name && sl_array_push(&graph->groups, added) ? added : NULL;
}

sl_node *sl_node_create(sl_graph *graph, const sl_op *op, const char *name,
                        sl_value *const inputs[], int input_count) {
    sl_node *node = sl_region_alloc(&graph->region, 1, sizeof *node);
    if (!node) return NULL;
    int attributes = sl_attribute_count(op->attributes), ports = sl_port_count(op->inputs);
    node->op = op;
    node->name = sl_region_format(&graph->region, "%s", name);
    node->in_count = SL_MAX(input_count, ports);
    node->in = sl_region_alloc(&graph->region, (size_t)node->in_count, sizeof(sl_value *));
    node->attr = sl_region_alloc(&graph->region, (size_t)attributes, sizeof(sl_attr));
    if (!node->name || !node->in || !node->attr) return NULL;
    for (int i = 0; i < input_count; i++) node->in[i] = inputs[i];
    for (int i = 0; i < attributes; i++) node->attr[i] = op->attributes[i].preset;
    return node;
}

sl_attr *sl_node_attr(sl_node *node, const char *name) {
    for (int i = 0; i < sl_attribute_count(node->op->attributes); i++) {
        if (strcmp(node->op->attributes[i].name, name) != 0) continue;
        node->attr[i].given = true;
        return &node->attr[i];
    }
    return NULL;
}

/* From the end, where pruning, which goes backwards, finds it at once. */
static void forget_reader(sl_value *value, const sl_node *node) {
    for (size_t i = value ? value->readers.count : 0; i-- > 0;) {
        if (value->readers.items[i] != node) continue;
        value->readers.items[i] = value->readers.items[--value->readers.count];
        return;
    }
}

bool sl_graph_link(sl_graph *graph, sl_node *node, sl_node *before) {
    for (int i = 0; i < node->in_count; i++) {
        if (!node->in[i] || sl_array_push(&node->in[i]->readers, node)) continue;
        while (i-- > 0) forget_reader(node->in[i], node);
        return false;
    }
    node->next = before;
    node->previous = before ? before->previous : graph->last;
    *(node->previous ? &node->previous->next : &graph->first) = node;
    *(before ? &before->previous : &graph->last) = node;
    return true;
}

bool sl_node_keep_tensors(sl_graph *graph, sl_node *node) {
    for (int i = 0; i < sl_attribute_count(node->op->attributes); i++) {
        const sl_tensor *given = node->attr[i].tensor;
        if (!given) continue;
        sl_tensor *kept = sl_region_copy(&graph->region, given, sizeof *given);
        char *data = sl_region_alloc(&graph->region, (size_t)sl_tensor_footprint(given), 1);
        if (!kept || !data) return false;
        sl_tensor_attach(kept, data);
        sl_tensor_copy(kept, given);
        if (sl_dtype_in(kept->dtype, SL_TEXTS))
            sl_tensor_adopt_texts(kept, data + sl_tensor_bytes(kept));
        node->attr[i].tensor = kept;
    }
    return true;
}

static sl_code create_outputs(sl_graph *graph, sl_node *node, int count, sl_status *st) {
    const sl_op *op = node->op;
    int ports = sl_port_count(op->outputs);
    bool many = op->outputs[ports - 1].flags & SL_PORT_MANY;
    if (!many) count = ports;
    if (count == 0 && op->count_outputs) count = op->count_outputs(node);
    if (count < ports || count > MOST_OUTPUTS)
        return sl_fail(st, SL_INVALID_INPUT,
                       "%s needs to know its number of outputs, from %d to %d", op->name, ports,
                       MOST_OUTPUTS);
    node->out = sl_region_alloc(&graph->region, (size_t)count, sizeof(sl_value *));
    if (!node->out) return sl_no_memory(st);
    node->out_count = count;
    for (int i = 0; i < count; i++) {
        const char *name =
            many ? sl_region_format(&graph->region, "%s.%d", node->name, i)
                 : sl_region_format(&graph->region, "%s.%s", node->name, op->outputs[i].name);
        node->out[i] = sl_graph_add_value(graph, name);
        if (!node->out[i]) return sl_no_memory(st);
        node->out[i]->producer = node;
    }
    return SL_OK;
}

static sl_code add_spaces(sl_graph *graph, const sl_node *node, sl_status *st) {
    const sl_tensor *x = &node->in[0]->tensor;
    int from = x->rank > 0 ? sl_graph_find_space(graph, x->shape[0]) : -1;
    if (from < 0)
        return sl_fail(st, SL_INVALID_INPUT, "'%s' has shape %s, and %s needs the rows on axis 0",
                       node->op->inputs[0].name, sl_shape_text(graph->symbols, x).text,
                       node->op->name);
    int64_t each =
        sl_dim_mul(NULL, graph->spaces.items[from].request_rows, node->op->rows_per_row(node));
    for (int i = 0; i < node->out_count; i++) {
        const sl_tensor *y = &node->out[i]->tensor;
        if (y->rank == SL_UNKNOWN_RANK)
            return sl_fail(st, SL_INVALID_INPUT, "%s needs inputs whose number of axes is known",
                           node->op->name);
        if (sl_graph_find_space(graph, y->shape[0]) >= 0) continue;
        if (graph->spaces.count == SL_MOST_SPACES)
            return sl_fail(st, SL_TOO_LARGE, "a pipeline may have %d kinds of rows",
                           SL_MOST_SPACES);
        if (!sl_array_push(&graph->spaces, (sl_row_space){y->shape[0], each}))
            return sl_no_memory(st);
    }
    return SL_OK;
}

static sl_code lower(sl_graph *graph, sl_node *node, sl_status *st) {
    const sl_node *last = graph->last;
    node->out_count = sl_port_count(node->op->outputs);
    node->out = sl_region_alloc(&graph->region, (size_t)node->out_count, sizeof(sl_value *));
    sl_code code = node->out ? node->op->lower(graph, node, st) : sl_no_memory(st);
    while (code != SL_OK && graph->last != last) sl_graph_remove(graph, graph->last);
    return code;
}

static sl_code insert(sl_graph *graph, sl_node *node, sl_node *before, int output_count,
                      sl_status *st) {
    SL_TRY(sl_node_check(node, st));
    if (node->op->lower) return lower(graph, node, st);
    SL_TRY(create_outputs(graph, node, output_count, st));
    SL_TRY(sl_node_infer(graph, node, st));
    if (node->op->rows_per_row) SL_TRY(add_spaces(graph, node, st));
    if (sl_symbols_failed(graph->symbols) || !sl_node_keep_tensors(graph, node) ||
        !sl_graph_link(graph, node, before))
        return sl_no_memory(st);
    return SL_OK;
}

sl_code sl_graph_insert(sl_graph *graph, sl_node *node, sl_node *before, int output_count,
                        sl_status *st) {
    size_t value_count = graph->values.count;
    sl_code code = insert(graph, node, before, output_count, st);
    if (code != SL_OK) drop_values_from(graph, value_count);
    return code;
}

bool sl_node_connect(sl_node *node, int input, sl_value *value) {
    if (value && !sl_array_push(&value->readers, node)) return false;
    forget_reader(node->in[input], node);
    node->in[input] = value;
    return true;
}

bool sl_graph_replace(sl_graph *graph, sl_value *old, sl_value *with) {
    if (old == with) return true;
    if (!sl_array_reserve(&with->readers, with->readers.count + old->readers.count)) return false;
    SL_EACH (reader, old->readers) {
        with->readers.items[with->readers.count++] = *reader;
        for (int i = 0; i < (*reader)->in_count; i++)
            if ((*reader)->in[i] == old) (*reader)->in[i] = with;
    }
    old->readers.count = 0;
    for (size_t i = 0; old->exported && i < graph->outputs.count; i++)
        if (graph->outputs.items[i].value == old) graph->outputs.items[i].value = with;
    with->exported += old->exported;
    old->exported = 0;
    return true;
}

void sl_graph_remove(sl_graph *graph, sl_node *node) {
    for (int i = 0; i < node->in_count; i++) forget_reader(node->in[i], node);
    for (int i = 0; i < node->out_count; i++) node->out[i]->producer = NULL;
    *(node->previous ? &node->previous->next : &graph->first) = node->next;
    *(node->next ? &node->next->previous : &graph->last) = node->previous;
    sl_free(node->fused.items);
    memset(&node->fused, 0, sizeof node->fused);
}

static bool is_read(const sl_value *value) { return value->readers.count > 0 || value->exported; }

static bool is_needed(const sl_node *node) {
    for (int i = 0; i < node->out_count; i++)
        if (is_read(node->out[i]) && !sl_value_constant(node->out[i])) return true;
    return node->op->flags & SL_OP_KEPT;
}

void sl_graph_prune(sl_graph *graph) {
    for (sl_node *node = graph->last; node; node = node->previous)
        if (!is_needed(node)) sl_graph_remove(graph, node);
    SL_EACH (value, graph->values) {
        if (!(*value)->producer && (*value)->tensor.data && !is_read(*value))
            sl_tensor_release(&(*value)->tensor);
    }
}
