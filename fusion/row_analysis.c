/* Works out where requests may share a batch without one's data, or even its size, changing
 * another's answer. */
#include "engine/infer.h"
#include "fusion/edit.h"
#include "fusion/mentions.h"
#include "fusion/passes.h"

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
    return value->row_axis == SL_NO_ROWS && sl_shape_mentions(graph, value, graph->rows);
}

static bool operand_keeps_rows(const sl_graph *graph, const sl_node *node, int input) {
    const sl_value *operand = node->in[input];
    if (is_tangled(graph, operand)) return false;
    if (sl_contents_mention(graph, operand, graph->rows))
        return sl_port_at(node->op->inputs, input)->flags & SL_PORT_SIZE;
    if (operand->row_axis == SL_NO_ROWS) return true;
    int axis = sl_node_map_axis(graph, node, input, operand->row_axis);
    for (int i = 0; axis != SL_AXIS_MIXED && i < node->out_count; i++)
        if (node->out[i]->row_axis != axis) return false;
    return axis != SL_AXIS_MIXED;
}

/* Packing keeps rows apart if they are what it takes for rows. */
static bool packs_rows(const sl_graph *graph, const sl_node *node) {
    for (int i = 0; i < node->in_count; i++) {
        const sl_value *operand = node->in[i];
        if (!operand || (operand->producer && operand->producer->op->flags & SL_OP_PACKED))
            continue;
        if (operand->row_axis > 0 || is_tangled(graph, operand)) return false;
    }
    return true;
}

static bool keeps_rows_apart(const sl_graph *graph, const sl_node *node) {
    if (sl_node_is_glue(node)) return true; /* its reader answers for it */
    if (node->op->flags & SL_OP_PACKED) return packs_rows(graph, node);
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && !operand_keeps_rows(graph, node, i)) return false;
    for (int i = 0; i < node->out_count; i++)
        if (is_tangled(graph, node->out[i])) return false;
    return true;
}

static void tie(sl_stage *stage, const sl_node *reason) {
    if (stage->rows == SL_ROWS_TIED) return;
    stage->rows = SL_ROWS_TIED;
    stage->tied_by = reason;
}

static void analyse_stage(const sl_graph *graph, sl_stage *stage) {
    SL_EACH (node, stage->span.nodes) {
        if (!keeps_rows_apart(graph, *node)) tie(stage, *node);
    }
    /* Packed values cannot be cut or joined, and their offsets cross wherever they do. */
    SL_EACH (value, stage->span.inputs) {
        if (is_tangled(graph, *value)) tie(stage, (*value)->producer);
    }
    SL_EACH (value, stage->span.outputs) {
        if (is_tangled(graph, *value)) tie(stage, (*value)->producer);
    }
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
        if (!has_rows || tangled) tie(stage, NULL);
    }
}
