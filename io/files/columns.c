#include "io/files/columns.h"

#include <string.h>

int sl_output_row_axis(const sl_graph *graph, size_t index) {
    const sl_value *value = graph->outputs.items[index].value;
    if (value->row_axis != SL_NO_ROWS) return value->row_axis;
    /* Behind a node that ties rows together only the shape still tells. */
    for (int axis = 0; axis < value->tensor.rank; axis++)
        if (sl_graph_find_space(graph, value->tensor.shape[axis]) >= 0) return axis;
    return SL_NO_ROWS;
}

bool sl_outputs_have_rows(const sl_graph *graph) {
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (sl_output_row_axis(graph, i) != SL_NO_ROWS) return true;
    return false;
}

bool sl_output_is_aligned(const sl_graph *graph, size_t index) {
    int axis = sl_output_row_axis(graph, index);
    return axis != SL_NO_ROWS &&
           graph->outputs.items[index].value->tensor.shape[axis] == graph->rows;
}

static sl_tensor planned_type(const sl_graph *graph, size_t index) {
    const sl_tensor *planned = &graph->outputs.items[index].value->tensor;
    sl_tensor type = {.dtype = planned->dtype, .rank = planned->rank < 0 ? 1 : planned->rank};
    for (int axis = 0; axis < planned->rank; axis++)
        if (sl_dim_known(graph->symbols, planned->shape[axis]))
            type.shape[axis] = planned->shape[axis];
    return type;
}

static sl_dim row_count(const sl_graph *graph, const sl_column *column) {
    return graph->outputs.items[column->index].value->tensor.shape[column->row_axis];
}

/* An earlier column with the same rows, or NULL. */
static const sl_column *find_peer(const sl_columns *columns, const sl_graph *graph,
                                  const sl_column *column) {
    for (const sl_column *other = columns->items; other < column; other++)
        if (other->row_axis != SL_NO_ROWS && row_count(graph, other) == row_count(graph, column))
            return other;
    return NULL;
}

sl_code sl_columns_init(sl_columns *columns, const sl_graph *graph, const size_t indices[],
                        size_t count, sl_status *st) {
    *columns = (sl_columns){.count = indices ? count : graph->outputs.count};
    columns->items = sl_region_alloc(&columns->region, columns->count + 1, sizeof(sl_column));
    if (!columns->items) return sl_no_memory(st);
    for (size_t i = 0; i < columns->count; i++) {
        size_t index = indices ? indices[i] : i;
        const char *name = graph->outputs.items[index].name;
        sl_column *column = &columns->items[i];
        *column = (sl_column){name,
                              index,
                              sl_output_row_axis(graph, index),
                              SL_NO_ROWS,
                              sl_output_is_aligned(graph, index),
                              planned_type(graph, index)};
        if (column->aligned && !columns->aligned) columns->aligned = column;
        if (!sl_region_keep(&columns->region, &column->name)) return sl_no_memory(st);
        if (column->row_axis == SL_NO_ROWS) continue;
        const sl_column *peer = find_peer(columns, graph, column);
        column->kind = peer ? peer->kind : columns->kinds++;
    }
    return SL_OK;
}

void sl_columns_deinit(sl_columns *columns) {
    sl_region_deinit(&columns->region);
    *columns = (sl_columns){0};
}

bool sl_columns_fit(const sl_columns *columns, const sl_graph *graph) {
    if (columns->count != graph->outputs.count) return false;
    int kinds = 0;
    SL_EACH (column, *columns) {
        if (strcmp(column->name, graph->outputs.items[column->index].name) != 0 ||
            column->row_axis != sl_output_row_axis(graph, column->index))
            return false;
        if (column->row_axis == SL_NO_ROWS) continue;
        const sl_column *peer = find_peer(columns, graph, column);
        if (column->kind != (peer ? peer->kind : kinds++)) return false;
    }
    return true;
}

int64_t sl_columns_rows(const sl_columns *columns, const sl_tensor outputs[], int kind) {
    int64_t rows = INT64_MAX;
    SL_EACH (column, *columns) {
        if (column->kind == kind)
            rows = SL_MIN(rows, outputs[column->index].shape[column->row_axis]);
    }
    return rows == INT64_MAX ? 1 : rows;
}
