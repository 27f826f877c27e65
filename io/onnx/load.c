/* An ONNX file as a graph of its own: its inputs get symbols, and one of those is `rows`. */
#include <string.h>

#include "engine/alloc.h"
#include "io/onnx/model.h"

typedef struct {
    const char *name; /* the first name that a first dimension has, or NULL */
    bool alone;       /* no first dimension has another, so unnamed ones are rows too */
} rows_rule;

static rows_rule find_rows(const sl_onnx *model) {
    rows_rule rows = {NULL, true};
    for (int i = 0; i < model->ports.input_count; i++) {
        const char *name =
            model->ports.inputs[i].rank > 0 ? sl_onnx_dimension_name(model, i, 0) : NULL;
        if (!rows.name) rows.name = name;
        if (name && strcmp(name, rows.name) != 0) rows.alone = false;
    }
    return rows;
}

static sl_dim free_dimension(const sl_onnx *model, sl_graph *graph, rows_rule rows, int input,
                             int axis) {
    const char *name = sl_onnx_dimension_name(model, input, axis);
    if (!name) return axis == 0 && rows.alone ? graph->rows : sl_dim_fresh(graph->symbols, "size");
    if (rows.name && strcmp(name, rows.name) == 0) return graph->rows;
    /* The model's own "rows" is another size than ours. The name that it gave ours is free. */
    if (strcmp(name, "rows") == 0) name = rows.name ? rows.name : "rows'";
    return sl_dim_named(graph->symbols, name);
}

static bool add_inputs(const sl_onnx *model, sl_graph *graph, sl_value *out_values[]) {
    rows_rule rows = find_rows(model);
    for (int i = 0; i < model->ports.input_count; i++) {
        const sl_onnx_input *input = &model->ports.inputs[i];
        sl_tensor type = {.dtype = input->dtype, .rank = input->rank};
        for (int axis = 0; axis < input->rank; axis++)
            type.shape[axis] = input->shape[axis] >= 0
                                   ? input->shape[axis]
                                   : free_dimension(model, graph, rows, i, axis);
        out_values[i] = sl_graph_input(graph, input->name, &type, false);
        if (!out_values[i]) return false;
    }
    return !sl_symbols_failed(graph->symbols);
}

static sl_code fill(sl_onnx *model, sl_graph *graph, sl_value *values[], sl_problems *problems) {
    bool enough = graph && values && add_inputs(model, graph, values);
    if (enough) {
        sl_value **outputs = values + model->ports.input_count;
        sl_onnx_site site = {.place.file =
                                 sl_region_format(&graph->region, "%s", model->file.path)};
        SL_TRY(sl_onnx_inline(model, graph, values, &site, outputs, problems));
        enough = site.place.file != NULL;
        for (int i = 0; enough && i < model->ports.output_count; i++)
            enough = sl_graph_output(graph, model->ports.outputs[i], outputs[i]);
    }
    if (enough) return SL_OK;
    sl_onnx_problem(model, "", "out of memory", problems);
    return SL_NO_MEMORY;
}

sl_graph *sl_onnx_load(const char *path, const char *name, sl_problems *problems) {
    sl_onnx *model = sl_onnx_open(path, (sl_place){0}, problems);
    if (!model) return NULL;
    sl_graph *graph = sl_graph_create(name);
    sl_value **values = sl_calloc(
        (size_t)model->ports.input_count + (size_t)model->ports.output_count, sizeof(void *));
    if (fill(model, graph, values, problems) != SL_OK) {
        sl_graph_destroy(graph);
        graph = NULL;
    }
    sl_free(values);
    sl_onnx_close(model);
    return graph;
}
