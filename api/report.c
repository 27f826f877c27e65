#include "api/report.h"

#include "api/report_tuning.h"
#include "engine/alloc.h"
#include "kernels/cpu.h"
#include "scheduler/placement.h"

enum { TYPICAL_LENGTH = 32 };

/* Every builder gives NULL when memory runs out, and jansson passes that on. */
json_t *sl_report_append(json_t *list, json_t *item) {
    if (json_array_append_new(list, item) == 0) return list;
    json_decref(list);
    return NULL;
}

/* A name from a file may be any bytes; a status's text is valid UTF-8. */
json_t *sl_report_name(const char *name) {
    sl_status valid;
    sl_status_set(&valid, SL_OK, "%s", name);
    return json_string(valid.text);
}

static json_t *value_json(const sl_graph *graph, const char *name, const sl_value *value) {
    return json_pack("{so so ss so}", "name", sl_report_name(name), "value",
                     sl_report_name(value->name), "dtype", sl_dtype_name(value->tensor.dtype),
                     "shape", sl_report_name(sl_shape_text(graph->symbols, &value->tensor).text));
}

static json_t *terminals_json(const sl_graph *graph, const sl_terminal terminals[], size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        list = sl_report_append(list, value_json(graph, terminals[i].name, terminals[i].value));
    return list;
}

static json_t *node_json(const sl_graph *graph, const sl_node *node) {
    json_t *fused = json_array(), *inputs = json_array(), *outputs = json_array();
    SL_EACH (name, node->fused) fused = sl_report_append(fused, sl_report_name(*name));
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && !sl_value_constant(node->in[i]))
            inputs = sl_report_append(inputs, sl_report_name(node->in[i]->name));
    for (int i = 0; i < node->out_count; i++)
        outputs = sl_report_append(outputs, value_json(graph, node->out[i]->name, node->out[i]));
    return json_pack("{so ss ss so ss? so? so so}", "name", sl_report_name(node->name), "op",
                     node->op->name, "precision", sl_precision_names[node->precision], "fused",
                     fused, "rule", node->rule, "declined",
                     node->declined ? sl_report_name(node->declined) : NULL, "inputs", inputs,
                     "outputs", outputs);
}

typedef struct {
    sl_dim symbol;
    int64_t rows;
    sl_dim total;
} typical_batch;

static int64_t typical_size(void *context, sl_dim symbol) {
    const typical_batch *batch = context;
    if (symbol == batch->total) return batch->rows * TYPICAL_LENGTH;
    return symbol == batch->symbol ? batch->rows : TYPICAL_LENGTH;
}

static json_t *batch_json(const sl_plan *plan, const sl_stage *stage) {
    static const char *const freedoms[] = {[SL_ROWS_FREE] = "independent",
                                           [SL_ROWS_SAME_LENGTH] = "same_length",
                                           [SL_ROWS_TIED] = "tied"};
    const sl_group *settings = &stage->settings;
    bool counts_tokens = stage->ragged_input >= 0;
    typical_batch typical = {plan->graph->spaces.items[stage->space].symbol, settings->max_rows,
                             stage->total};
    if (counts_tokens)
        typical.rows = SL_MIN(typical.rows, settings->max_tokens / TYPICAL_LENGTH + 1);
    return json_pack("{ss so? sI so? sI sI}", "rows", freedoms[stage->rows], "tied_by",
                     stage->tied_by ? sl_report_name(stage->tied_by->name) : NULL, "max_rows",
                     (json_int_t)settings->max_rows, "max_tokens",
                     counts_tokens ? json_integer(settings->max_tokens) : NULL, "wait_us",
                     (json_int_t)(settings->wait_ns / 1000), "typical_arena_bytes",
                     (json_int_t)stage->device->arena_bytes(stage->built, typical_size, &typical));
}

static json_t *numbers_json(const sl_cores *numbers) {
    json_t *list = json_array();
    for (int number = 0; number < SL_MAX_CORES; number++)
        if (sl_cores_has(numbers, number)) list = sl_report_append(list, json_integer(number));
    return list;
}

static json_t *stage_json(const sl_plan *plan, const sl_stage *stage, const sl_machine *machine,
                          const sl_demand *demand, const sl_share *share) {
    const sl_cores cores = sl_share_cores(machine, demand, share);
    json_t *nodes = json_array();
    SL_EACH (node, stage->span.nodes)
        nodes = sl_report_append(nodes, node_json(plan->graph, *node));
    static const char *const kinds[] = {
        [SL_STAGE_BATCHED] = "batched", [SL_STAGE_BY_PART] = "by_part", [SL_STAGE_SCAN] = "scan"};
    json_t *states = json_array();
    SL_EACH (state, stage->feedback) states = sl_report_append(states, sl_report_name(state->name));
    return json_pack(
        "{so ss so ss so ss sf so si so s{sI ss} so}", "name", sl_report_name(stage->name), "kind",
        kinds[stage->kind], "states", states, "device", stage->device->name, "cores",
        numbers_json(&cores), "placed", sl_placed_names[share->how], "share", share->due,
        "numa_nodes", numbers_json(&share->nodes), "replicas", demand->replicas, "batch",
        batch_json(plan, stage), "queue", "capacity", (json_int_t)stage->settings.capacity,
        "when_full", sl_when_full_names[stage->settings.when_full], "nodes", nodes);
}

static json_t *near_misses_json(const sl_plan *plan) {
    json_t *list = json_array();
    SL_EACH (miss, plan->near_misses) {
        list =
            sl_report_append(list, json_pack("{ss so ss}", "rule", miss->rule, "node",
                                             sl_report_name(miss->node), "reason", miss->reason));
    }
    return list;
}

static json_t *memory_json(const sl_plan *plan, const sl_machine *machine) {
    int64_t constant_bytes = 0;
    SL_EACH (value, plan->graph->values) { /* packed ones have no data, but keep their shape */
        const sl_value *v = *value;
        if (!v->producer && (v->readers.count || v->exported) && v->tensor.rank != SL_UNKNOWN_RANK)
            constant_bytes += sl_value_bytes(plan->graph, v, typical_size, &(typical_batch){0});
    }
    SL_EACH (input, plan->graph->inputs) {
        if (input->value->readers.count || input->value->exported)
            constant_bytes -=
                sl_value_bytes(plan->graph, input->value, typical_size, &(typical_batch){0});
    }
    return json_pack("{sI sI sI sI}", "constant_bytes", (json_int_t)constant_bytes, "working_bytes",
                     (json_int_t)machine->memory_bytes, "batch_bytes",
                     (json_int_t)sl_machine_batch_bytes(machine), "queue_bytes",
                     (json_int_t)sl_machine_queue_bytes(machine));
}

static sl_code place_stages(const sl_plan *plan, const sl_machine *machine, sl_demand demands[],
                            sl_share out_shares[], sl_status *st) {
    for (size_t i = 0; i < plan->stages.count; i++) {
        sl_placement placement;
        SL_TRY(sl_machine_place(machine, &plan->stages.items[i], &placement, st));
        demands[i] = sl_demand_guess(plan, &plan->stages.items[i], placement.replicas);
    }
    return sl_place_stages(machine, demands, plan->stages.count, out_shares) ? SL_OK
                                                                             : sl_no_memory(st);
}

static sl_code stages_json(const sl_plan *plan, const sl_machine *machine, json_t **out_stages,
                           sl_status *st) {
    sl_demand *demands = sl_calloc(plan->stages.count, sizeof *demands);
    sl_share *shares = sl_calloc(plan->stages.count, sizeof *shares);
    sl_code code =
        demands && shares ? place_stages(plan, machine, demands, shares, st) : sl_no_memory(st);
    *out_stages = code == SL_OK ? json_array() : NULL;
    for (size_t i = 0; code == SL_OK && i < plan->stages.count; i++)
        *out_stages = sl_report_append(*out_stages, stage_json(plan, &plan->stages.items[i],
                                                               machine, &demands[i], &shares[i]));
    sl_free(demands);
    sl_free(shares);
    return code;
}

static sl_code build(const sl_plan *plan, const sl_machine *machine, json_t **out_report,
                     sl_status *st) {
    const sl_graph *graph = plan->graph;
    json_t *stages;
    SL_TRY(stages_json(plan, machine, &stages, st));
    *out_report = json_pack(
        "{so so so ss si sb si sI so so so}", "name", sl_report_name(graph->name), "inputs",
        terminals_json(graph, graph->inputs.items, graph->inputs.count), "outputs",
        terminals_json(graph, graph->outputs.items, graph->outputs.count), "kernels",
        sl_cpu_isa_name(), "workers", machine->workers, "pinned", machine->pinned, "numa_nodes",
        machine->numa_nodes, "part_rows", (json_int_t)plan->part_rows, "stages", stages,
        "near_misses", near_misses_json(plan), "memory", memory_json(plan, machine));
    if (*out_report && sl_report_add_fusions(*out_report, plan) &&
        sl_report_add_tuning(*out_report, plan))
        return SL_OK;
    json_decref(*out_report);
    *out_report = NULL;
    return sl_no_memory(st);
}

sl_code sl_report_create(const sl_plan *plan, const sl_scheduler_settings *settings,
                         json_t **out_report, sl_status *st) {
    sl_machine machine;
    sl_code code = sl_machine_init(&machine, settings, st);
    if (code == SL_OK) code = build(plan, &machine, out_report, st);
    sl_machine_deinit(&machine);
    return code;
}
