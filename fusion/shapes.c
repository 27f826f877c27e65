/* Inserting nodes has already passed symbolic dimensions through a model's shape arithmetic. This
 * pass cuts the readers of the results loose from it, after which nobody needs it. */
#include "engine/map.h"
#include "fusion/edit.h"
#include "fusion/passes.h"
#include "nodes/tensor/ops.h"

enum { MOST_WITNESSES = 16, ANY_SPACE = -1 };

/* Where the symbols of one value can be read at run time. */
typedef struct {
    const sl_map *sources; /* from a source_key to a value that has the symbol as a dimension */
    int space;             /* of the reader */
    sl_value *values[MOST_WITNESSES];
    int64_t symbols[MOST_WITNESSES], axes[MOST_WITNESSES];
    int count;
} witnesses;

/* A source among the reader's own rows keeps requests free to share a batch. */
typedef struct {
    sl_dim symbol;
    int64_t space;
} source_key;

static bool put_source(sl_map *sources, sl_graph *graph, source_key key, sl_value *value) {
    /* Depending on a later node than need be could draw the reader into a state's cycle. */
    if (value->tensor.layout != SL_RAGGED && value->producer &&
        sl_map_get(sources, &key, sizeof key))
        return true;
    const void *kept = sl_region_copy(&graph->region, &key, sizeof key);
    return kept && sl_map_put(sources, kept, sizeof key, value);
}

static bool offer_source(sl_map *sources, sl_graph *graph, sl_value *value) {
    for (int axis = 0; axis < value->tensor.rank; axis++) {
        sl_dim dim = value->tensor.shape[axis];
        if (sl_dim_is_symbol(graph->symbols, dim) &&
            !(put_source(sources, graph, (source_key){dim, value->row_space}, value) &&
              put_source(sources, graph, (source_key){dim, ANY_SPACE}, value)))
            return false;
    }
    return true;
}

static int64_t call_witness(void *context, sl_dim symbol) {
    witnesses *found = context;
    for (int i = 0; i < found->count; i++)
        if (found->symbols[i] == symbol) return 1;
    sl_value *source =
        sl_map_get(found->sources, &(source_key){symbol, found->space}, sizeof(source_key));
    if (!source)
        source = sl_map_get(found->sources, &(source_key){symbol, ANY_SPACE}, sizeof(source_key));
    if (!source || found->count == MOST_WITNESSES) return -1;
    int axis = 0;
    while (source->tensor.shape[axis] != symbol) axis++;
    found->values[found->count] = source;
    found->symbols[found->count] = symbol;
    found->axes[found->count++] = axis;
    return 1;
}

/* Gives a `sizes` node's output in place of a symbolic value, or the value itself where one of its
 * symbols has no source. */
static sl_code respell(sl_graph *graph, const sl_map *sources, sl_node *reader, sl_value **value,
                       sl_status *st) {
    const sl_tensor *tensor = &(*value)->tensor;
    const sl_dim *dims = tensor->data;
    witnesses found = {.sources = sources, .space = reader->out[0]->row_space};
    int count = (int)sl_tensor_count(tensor);
    for (int i = 0; i < count; i++)
        if (!sl_dim_evaluate(graph->symbols, dims[i], call_witness, &found, &(int64_t){0}))
            return SL_OK;
    sl_node *node =
        sl_node_create_like(graph, reader, &sl_op_sizes, (*value)->name, found.values, found.count);
    if (!node || !sl_node_set_integers(graph, node, "dims", dims, count) ||
        !sl_node_set_integers(graph, node, "shape", tensor->shape, tensor->rank) ||
        !sl_node_set_integers(graph, node, "symbols", found.symbols, found.count) ||
        !sl_node_set_integers(graph, node, "axes", found.axes, found.count))
        return sl_no_memory(st);
    SL_TRY(sl_graph_insert(graph, node, reader, 0, st));
    *value = node->out[0];
    return SL_OK;
}

/* Most reshapes can be written with constants. */
static sl_code fix_reshape(sl_graph *graph, sl_node *node, sl_status *st) {
    const sl_tensor *x = &node->in[0]->tensor, *y = &node->out[0]->tensor;
    int64_t shape[SL_MAX_RANK];
    if (!sl_spell_shape(graph, x, y, shape)) return SL_OK;
    sl_value *fixed = sl_graph_integers(graph, node->in[1]->name, shape, y->rank);
    if (!fixed || !sl_node_connect(node, 1, fixed)) return sl_no_memory(st);
    sl_node_attr(node, "allowzero")->integer = 0;
    return SL_OK;
}

static sl_code settle_node(sl_graph *graph, sl_map *sources, sl_node *node, sl_status *st) {
    if (node->op == &sl_op_reshape && node->in[1]->symbolic) SL_TRY(fix_reshape(graph, node, st));
    for (int i = 0; i < node->in_count; i++) {
        sl_value *operand = node->in[i];
        if (!operand || !operand->symbolic) continue;
        SL_TRY(respell(graph, sources, node, &operand, st));
        if (!sl_node_connect(node, i, operand)) return sl_no_memory(st);
    }
    for (int i = node->out_count; i-- > 0;) /* a window's offsets are cheaper to batch */
        if ((node->out[i]->tensor.layout == SL_RAGGED || node->op->rows_per_row) &&
            !offer_source(sources, graph, node->out[i]))
            return sl_no_memory(st);
    return SL_OK;
}

static sl_code settle(sl_graph *graph, sl_map *sources, sl_status *st) {
    SL_EACH (input, graph->inputs) {
        if (!input->optional && !offer_source(sources, graph, input->value))
            return sl_no_memory(st);
    }
    SL_EACH_NODE (node, graph) SL_TRY(settle_node(graph, sources, node, st));
    return SL_OK;
}

sl_code sl_settle_shapes(sl_graph *graph, sl_status *st) {
    sl_map sources = {0};
    sl_graph_prune(graph);
    sl_trace_rows(graph);
    sl_code code = settle(graph, &sources, st);
    sl_map_deinit(&sources);
    sl_graph_prune(graph);
    return code;
}
