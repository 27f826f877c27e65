/* Works out where requests may share a batch without one's data, or even its size, changing
 * another's answer. */
#include "engine/infer.h"
#include "fusion/edit.h"
#include "fusion/mentions.h"
#include "fusion/passes.h"
#include "nodes/layers/ops.h"

/* The one axis that has the same number of entries for each row. */
static int find_row_axis(const sl_graph *graph, const sl_tensor *type, sl_dim rows) {
    int found = SL_NO_ROWS;
    for (int axis = 0; axis < type->rank; axis++) {
        if (!sl_dim_mentions(graph->symbols, type->shape[axis], rows)) continue;
        sl_dim each = sl_dim_div(graph->symbols, type->shape[axis], rows);
        if (found != SL_NO_ROWS || sl_dim_mentions(graph->symbols, each, rows)) return SL_NO_ROWS;
        found = axis;
    }
    return found;
}

static void trace_value(const sl_graph *graph, sl_value *value, int inherited_space) {
    const sl_tensor *type = &value->tensor;
    int mentioned = 0;
    value->row_space = inherited_space;
    for (size_t s = 0; s < graph->spaces.count; s++) {
        if (!sl_dims_mention(graph, type->shape, type->rank, graph->spaces.items[s].symbol))
            continue;
        value->row_space = (int)s;
        mentioned++;
    }
    value->row_axis = mentioned == 1
                          ? find_row_axis(graph, type, graph->spaces.items[value->row_space].symbol)
                          : SL_NO_ROWS;
}

void sl_trace_rows(sl_graph *graph) {
    SL_EACH (input, graph->inputs) trace_value(graph, input->value, 0);
    SL_EACH_NODE (node, graph) {
        int space = 0;
        for (int i = 0; i < node->in_count; i++)
            if (node->in[i]) space = SL_MAX(space, node->in[i]->row_space);
        for (int i = 0; i < node->out_count; i++) trace_value(graph, node->out[i], space);
    }
}

static bool shows_row_count(const sl_graph *graph, const sl_value *value) {
    SL_EACH (space, graph->spaces) {
        if (sl_contents_mention(graph, value, space->symbol)) return true;
    }
    return false;
}

static bool operand_keeps_rows(const sl_graph *graph, const sl_node *node, int input) {
    const sl_value *operand = node->in[input];
    if (sl_value_is_tangled(graph, operand)) return false;
    if (shows_row_count(graph, operand))
        return sl_port_at(node->op->inputs, input)->flags & SL_PORT_SIZE;
    if (operand->row_axis == SL_NO_ROWS) return true;
    int axis = sl_node_map_axis(graph, node, input, operand->row_axis);
    for (int i = 0; axis != SL_AXIS_MIXED && i < node->out_count; i++)
        if (node->out[i]->row_axis != axis || node->out[i]->row_space != operand->row_space)
            return false;
    return axis != SL_AXIS_MIXED;
}

/* Packing keeps rows apart if they are what it takes for rows. */
static bool packs_rows(const sl_graph *graph, const sl_node *node) {
    for (int i = 0; i < node->in_count; i++) {
        const sl_value *operand = node->in[i];
        if (!operand || (operand->producer && operand->producer->op->flags & SL_OP_PACKED))
            continue;
        if (operand->row_axis > 0 || sl_value_is_tangled(graph, operand)) return false;
    }
    return true;
}

static bool keeps_rows_apart(const sl_graph *graph, const sl_node *node);

static bool subgraph_keeps_rows(const sl_graph *inner, const sl_node *owner) {
    SL_EACH_NODE (node, inner) {
        if (!keeps_rows_apart(inner, node)) return false;
    }
    for (int i = 0; i < owner->out_count; i++) {
        const sl_value *result = inner->outputs.items[i].value;
        if (result->row_axis != owner->out[i]->row_axis || sl_value_is_tangled(inner, result) ||
            shows_row_count(inner, result))
            return false;
    }
    return true;
}

/* A condition without rows is the same for all requests of a batch. */
static bool branches_keep_rows(const sl_graph *graph, const sl_node *node) {
    if (node->in[SL_IF_CONDITION]->row_axis != SL_NO_ROWS) return false;
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && sl_value_is_tangled(graph, node->in[i])) return false;
    for (int i = 0; i < SL_MOST_SUBGRAPHS; i++)
        if (node->subgraphs[i] && !subgraph_keeps_rows(node->subgraphs[i], node)) return false;
    for (int i = 0; i < node->out_count; i++)
        if (sl_value_is_tangled(graph, node->out[i])) return false;
    return true;
}

static bool keeps_rows_apart(const sl_graph *graph, const sl_node *node) {
    if (node->op == &sl_op_if) return branches_keep_rows(graph, node);
    if (sl_node_is_glue(node)) return true; /* its reader answers for it */
    if (node->op->rows_per_row) return true;
    if (node->op->flags & SL_OP_PACKED) return packs_rows(graph, node);
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && !operand_keeps_rows(graph, node, i)) return false;
    for (int i = 0; i < node->out_count; i++)
        if (sl_value_is_tangled(graph, node->out[i])) return false;
    return true;
}

static void tie(sl_stage *stage, const sl_node *reason) {
    stage->rows_interact |= !reason || !(reason->op->flags & SL_OP_ROUNDS_TOGETHER);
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
        if (!sl_value_fits_stage(graph, *value, stage)) tie(stage, (*value)->producer);
    }
    SL_EACH (value, stage->span.outputs) {
        if (!sl_value_fits_stage(graph, *value, stage)) tie(stage, (*value)->producer);
    }
}

void sl_analyse_rows(sl_plan *plan) {
    const sl_graph *graph = plan->graph;
    bool has_rows = false, tangled = false;
    SL_EACH (input, graph->inputs) {
        has_rows |= input->value->row_axis != SL_NO_ROWS && !input->optional;
        tangled |= sl_value_is_tangled(graph, input->value);
    }
    SL_EACH (stage, plan->stages) {
        analyse_stage(graph, stage);
        if (!has_rows || tangled) tie(stage, NULL);
    }
}
