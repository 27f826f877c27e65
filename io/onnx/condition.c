#include "io/onnx/condition.h"

#include <string.h>

#include "engine/alloc.h"
#include "engine/infer.h"
#include "engine/log.h"
#include "nodes/layers/ops.h"

static const char *const branch_names[] = {"else_branch", "then_branch"};

bool sl_onnx_condition_known(sl_onnx_step *step, bool *out_condition) {
    for (int i = 0; i < 2; i++) sl_onnx_take(step, branch_names[i]);
    sl_onnx_check_attributes_used(step);
    if (!sl_onnx_expect(step, 1, 1)) return false;
    const sl_tensor *condition = &step->in[0]->tensor;
    if (sl_if_check_condition(step->builder->graph->symbols, condition, &step->st) != SL_OK ||
        !condition->data)
        return false;
    *out_condition = sl_tensor_integer(condition, 0);
    return true;
}

/* The If's group stands for its branches' too. */
bool sl_onnx_level_open(sl_onnx_level *level, sl_onnx_level *outer, const char *name) {
    level->outer = outer;
    level->site = (sl_onnx_site){outer->builder.site->prefix, NULL, outer->builder.site->place};
    level->builder.file = outer->builder.file;
    level->builder.site = &level->site;
    level->builder.graph = sl_graph_add_subgraph(outer->builder.graph, name);
    return level->builder.graph != NULL;
}

void sl_onnx_level_deinit(sl_onnx_level *level) {
    sl_map_deinit(&level->builder.names);
    sl_map_deinit(&level->builder.constants);
    sl_region_deinit(&level->builder.region);
    sl_map_deinit(&level->brought);
    sl_free(level->captured.items);
}

/* A constant is shared, so that it can be folded and packed. Sizes stay symbolic. */
static sl_value *capture(sl_onnx_level *level, sl_value *value) {
    sl_graph *graph = level->builder.graph;
    sl_status st;
    if (sl_node_waits(value->producer) && sl_node_fold(graph->outer, value->producer, &st) != SL_OK)
        return NULL;
    if (sl_value_constant(value)) return sl_graph_constant(graph, value->name, &value->tensor);
    sl_value *input = sl_graph_input(graph, value->name, &value->tensor, false);
    if (!input || !sl_array_push(&level->captured, value)) return NULL;
    if (value->symbolic) input->tensor = sl_tensor_share(&value->tensor);
    input->symbolic = value->symbolic;
    return input;
}

sl_value *sl_onnx_level_bring(sl_onnx_level *level, sl_value *value) {
    const sl_graph *graph = level->builder.graph;
    if ((size_t)value->id < graph->values.count && graph->values.items[value->id] == value)
        return value;
    value = sl_onnx_level_bring(level->outer, value);
    if (!value) return NULL;
    sl_value *own = sl_map_get(&level->brought, &value->id, sizeof value->id);
    if (own) return own;
    own = capture(level, value);
    return own && sl_map_put(&level->brought, &value->id, sizeof value->id, own) ? own : NULL;
}

static bool is_valid(const sl_onnx_level *branch) { return branch->problem.code == SL_OK; }

/* It has a suffix if an earlier node had that name; NULL without memory. */
static const char *claim_name(sl_onnx_builder *b, const char *name) {
    if (sl_map_get(&b->names, name, strlen(name)))
        name = sl_region_format(&b->region, "%s#%zu", name, ++b->renamed + 1);
    return name && sl_map_put(&b->names, name, strlen(name), b) ? name : NULL;
}

static sl_node *create_node(sl_onnx_step *step, const sl_onnx_level branches[2]) {
    const char *name = claim_name(step->builder, step->name);
    SL_ARRAY(sl_value *) operands = {0};
    bool listed = name && sl_array_push(&operands, step->in[0]);
    for (int i = 0; i < 2; i++)
        for (size_t at = 0; is_valid(&branches[i]) && at < branches[i].captured.count; at++)
            listed = listed && sl_array_push(&operands, branches[i].captured.items[at]);
    sl_node *node = listed ? sl_node_create(step->builder->graph, &sl_op_if, name, operands.items,
                                            (int)operands.count)
                           : NULL;
    sl_free(operands.items);
    return node;
}

/* Exporters guard with an If just what some sizes do not allow, so that is no fault of the model.
 */
static bool note_problem(const sl_onnx_step *step, sl_node *node, int taken, const sl_status *why) {
    const char *text =
        sl_region_format(&step->builder->graph->region, "%s: %s", branch_names[taken], why->text);
    if (!text) return false;
    node->attr[SL_IF_PROBLEM] = (sl_attr){.given = true, .text = text};
    sl_log(SL_LOG_WARNING, "%s: node '%s' (If) fails the requests that take its %s",
           step->builder->file->path, step->name, text);
    return true;
}

static sl_code emit(sl_onnx_step *step, sl_onnx_level branches[2], sl_status *st) {
    if (!is_valid(&branches[0]) && !is_valid(&branches[1]))
        return sl_fail(st, SL_INVALID_INPUT, "neither branch can run: %s; %s",
                       branches[1].problem.text, branches[0].problem.text);
    sl_node *node = create_node(step, branches);
    if (!node) return sl_no_memory(st);
    node->group = step->builder->site->group;
    node->place = step->builder->site->place;
    for (int i = 0; i < 2; i++) {
        sl_graph_prune(branches[i].builder.graph);
        if (is_valid(&branches[i]))
            node->subgraphs[i] = branches[i].builder.graph;
        else if (!note_problem(step, node, i, &branches[i].problem))
            return sl_no_memory(st);
    }
    SL_TRY(sl_graph_insert(step->builder->graph, node, NULL, step->out_count, st));
    memcpy(step->out, node->out, (size_t)step->out_count * sizeof(sl_value *));
    return SL_OK;
}

void sl_onnx_emit_if(sl_onnx_step *step, sl_onnx_level branches[2]) {
    sl_status st;
    if (emit(step, branches, &st) != SL_OK) step->st = st;
}
