/* Works out where requests may share a batch without one's data, or even its size, changing
 * another's answer. */
#include "engine/infer.h"
#include "fusion/edit.h"
#include "fusion/passes.h"

static bool any_mention(const sl_graph *graph, const sl_dim dims[], int64_t count, sl_dim symbol) {
    for (int64_t i = 0; i < count; i++)
        if (sl_dim_mentions(graph->symbols, dims[i], symbol)) return true;
    return false;
}

static bool shape_mentions(const sl_graph *graph, const sl_value *value, sl_dim symbol) {
    return value->tensor.rank == SL_UNKNOWN_RANK ||
           any_mention(graph, value->tensor.shape, value->tensor.rank, symbol);
}

static bool contents_mention(const sl_graph *graph, const sl_value *value, sl_dim symbol) {
    return value->symbolic &&
           any_mention(graph, value->tensor.data, sl_tensor_count(&value->tensor), symbol);
}

/* The one axis that has the same number of entries for each row. */
static int find_row_axis(const sl_graph *graph, const sl_tensor *type) {
    int found = SL_NO_ROWS;
    for (int axis = 0; axis < type->rank; axis++) {
        if (!sl_dim_mentions(graph->symbols, type->shape[axis], graph->rows)) continue;
        sl_dim each = sl_dim_div(graph->symbols, type->shape[axis], graph->rows);
        if (found != SL_NO_ROWS || sl_dim_mentions(graph->symbols, each, graph->rows))
            return SL_NO_ROWS;
        found = axis;
    }
    return found;
}

/* Its size depends on the rows, but no axis holds them. */
static bool is_tangled(const sl_graph *graph, const sl_value *value) {
    return value->row_axis == SL_NO_ROWS && shape_mentions(graph, value, graph->rows);
}

static bool operand_keeps_rows(const sl_graph *graph, const sl_node *node, int input) {
    const sl_value *operand = node->in[input];
    if (is_tangled(graph, operand)) return false;
    if (contents_mention(graph, operand, graph->rows))
        return sl_port_at(node->op->inputs, input)->flags & SL_PORT_SIZE;
    if (operand->row_axis == SL_NO_ROWS) return true;
    int axis = sl_node_map_axis(graph, node, input, operand->row_axis);
    for (int i = 0; axis != SL_AXIS_MIXED && i < node->out_count; i++)
        if (node->out[i]->row_axis != axis) return false;
    return axis != SL_AXIS_MIXED;
}

static bool keeps_rows_apart(const sl_graph *graph, const sl_node *node) {
    if (sl_node_is_glue(node)) return true; /* its reader answers for it */
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && !operand_keeps_rows(graph, node, i)) return false;
    for (int i = 0; i < node->out_count; i++)
        if (is_tangled(graph, node->out[i])) return false;
    return true;
}

/* A value that leaves the stage with a batch's padding still in it, or NULL. */
static const sl_value *padded_output(const sl_graph *graph, const sl_stage *stage, sl_dim length) {
    SL_EACH (output, stage->span.outputs) {
        if ((*output)->tensor.layout == SL_RAGGED) continue;
        if (shape_mentions(graph, *output, length) || contents_mention(graph, *output, length))
            return *output;
    }
    return NULL;
}

static void limit_rows(sl_stage *stage, sl_row_freedom freedom, const sl_node *reason) {
    if (freedom <= stage->rows) return;
    stage->rows = freedom;
    stage->tied_by = reason;
}

static void analyse_padding(const sl_graph *graph, sl_stage *stage, const sl_node *glue) {
    for (int i = 0; i < glue->in_count; i++) {
        const sl_tensor *operand = &glue->in[i]->tensor;
        if (operand->layout != SL_RAGGED) continue;
        stage->pads = true;
        const sl_value *shown = padded_output(graph, stage, operand->shape[1]);
        if (!glue->ignores_padding)
            limit_rows(stage, SL_ROWS_SAME_LENGTH, glue->out[0]->readers.items[0]);
        if (shown) limit_rows(stage, SL_ROWS_SAME_LENGTH, shown->producer);
    }
}

static void analyse_stage(const sl_graph *graph, sl_stage *stage) {
    SL_EACH (node, stage->span.nodes) {
        if (!keeps_rows_apart(graph, *node)) limit_rows(stage, SL_ROWS_TIED, *node);
        if (sl_node_is_glue(*node)) analyse_padding(graph, stage, *node);
    }
    stage->ragged_input = -1;
    for (size_t i = stage->span.inputs.count; i-- > 0;)
        if (stage->span.inputs.items[i]->tensor.layout == SL_RAGGED) stage->ragged_input = (int)i;
}

void sl_analyse_rows(sl_plan *plan) {
    const sl_graph *graph = plan->graph;
    bool has_rows = false, tangled = false;
    SL_EACH (value, graph->values) (*value)->row_axis = find_row_axis(graph, &(*value)->tensor);
    SL_EACH (input, graph->inputs) {
        has_rows |= input->value->row_axis != SL_NO_ROWS && !input->optional;
        tangled |= is_tangled(graph, input->value);
    }
    SL_EACH (stage, plan->stages) {
        analyse_stage(graph, stage);
        if (!has_rows || tangled) limit_rows(stage, SL_ROWS_TIED, NULL);
    }
}
