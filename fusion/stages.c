/* Cuts the graph into a chain of stages: one for each run of a group's nodes, and one of their own
 * for tokenizers, so that the next stage knows each text's length when it makes up its batches. A
 * node that changes the number of rows, and the cycle through a state, have a stage each too. */
#include <string.h>

#include "engine/alloc.h"
#include "fusion/edit.h"
#include "fusion/passes.h"
#include "fusion/scans.h"
#include "nodes/stream/ops.h"

typedef struct {
    int made_in;   /* the stage; -1 for an input */
    int last_read; /* the last stage that reads it; past the last one if the reply does */
    int listed_in; /* the last stage that has it as an input */
    int slot;
} life;

typedef struct {
    sl_plan *plan;
    life *lives; /* by value */
    SL_ARRAY(int) free_slots;
    SL_ARRAY(sl_node *) remembers; /* in the order of their stages */
    size_t connected;              /* of those */
} cutter;

static bool tokenizes(const sl_node *node) { return node->out[0]->tensor.layout == SL_RAGGED; }

static int latest_operand(const cutter *c, const sl_node *node) {
    int latest = 0;
    for (int i = 0; i < node->in_count; i++) {
        const sl_node *producer = node->in[i] ? node->in[i]->producer : NULL;
        if (!producer) continue;
        int stage = sl_node_is_glue(producer) ? latest_operand(c, producer)
                                              : c->lives[node->in[i]->id].made_in;
        latest = SL_MAX(latest, stage);
    }
    return latest;
}

static bool append(cutter *c, int stage, sl_node *node) {
    for (int i = 0; i < node->out_count; i++) c->lives[node->out[i]->id].made_in = stage;
    return sl_array_push(&c->plan->stages.items[stage].span.nodes, node);
}

static bool append_glue(cutter *c, int stage, const sl_node *reader) {
    for (int i = 0; i < reader->in_count; i++) {
        sl_node *producer = reader->in[i] ? reader->in[i]->producer : NULL;
        if (producer && sl_node_is_glue(producer) && !append(c, stage, producer)) return false;
    }
    return true;
}

static bool are_alike(const sl_stage *a, const sl_stage *b) {
    return a->kind == b->kind && a->group == b->group && a->light == b->light &&
           a->space == b->space && a->device == b->device;
}

/* Into the earliest stage of its kind that has its operands, together with its glue. */
static bool place_node(cutter *c, sl_node *node, bool alone) {
    sl_plan *plan = c->plan;
    bool by_part = node->op->rows_per_row != NULL;
    sl_stage wanted = {.name = alone || by_part ? node->name : NULL,
                       .group = node->group,
                       .device = node->device,
                       .light = by_part || tokenizes(node),
                       .kind = by_part ? SL_STAGE_BY_PART : SL_STAGE_BATCHED,
                       .space = (by_part ? node->in[0] : node->out[0])->row_space};
    int count = (int)plan->stages.count, at = wanted.name ? count : latest_operand(c, node);
    while (at < count && !are_alike(&plan->stages.items[at], &wanted)) at++;
    return (at < count || sl_array_push(&plan->stages, wanted)) && append_glue(c, at, node) &&
           append(c, at, node);
}

/* Into the last stage, which is its scan. */
static sl_code place_in_scan(cutter *c, sl_node *node, sl_status *st) {
    int at = (int)c->plan->stages.count - 1;
    sl_stage *scan = &c->plan->stages.items[at];
    if (node->group && scan->group && node->group != scan->group)
        return sl_fail(st, SL_INVALID_INPUT,
                       "state '%s': its cycle has nodes of the groups '%s' and '%s'; expected one",
                       scan->name, scan->group->name, node->group->name);
    if (node->group) scan->group = node->group;
    if (node->device) scan->device = node->device;
    bool placed = append_glue(c, at, node);
    if (node->op == &sl_op_recall)
        c->lives[node->out[0]->id].made_in = at;
    else if (node->op == &sl_op_remember)
        placed = placed && sl_array_push(&c->remembers, node);
    else
        placed = placed && append(c, at, node);
    return placed ? SL_OK : sl_no_memory(st);
}

static sl_code place_all(cutter *c, const sl_sorted_nodes *nodes, bool alone, sl_status *st) {
    uint64_t open_scan = 0;
    SL_EACH (sorted, *nodes) {
        sl_node *node = sorted->node;
        if (sl_node_is_glue(node)) continue;
        if (!sorted->in_scan) {
            if (!place_node(c, node, alone)) return sl_no_memory(st);
            continue;
        }
        /* A scan's first node is a recall, since each of the others reads one. */
        sl_stage scan = {
            .name = node->name, .kind = SL_STAGE_SCAN, .space = node->out[0]->row_space};
        if (sorted->states != open_scan && !sl_array_push(&c->plan->stages, scan))
            return sl_no_memory(st);
        open_scan = sorted->states;
        SL_TRY(place_in_scan(c, node, st));
    }
    return SL_OK;
}

static int scan_of(const cutter *c, const sl_node *remember) {
    return c->lives[remember->in[SL_REMEMBER_STATE]->id].made_in;
}

static void trace_reads(cutter *c) {
    const sl_plan *plan = c->plan;
    for (int s = 0; s < (int)plan->stages.count; s++) {
        SL_EACH (node, plan->stages.items[s].span.nodes) {
            for (int i = 0; i < (*node)->in_count; i++)
                if ((*node)->in[i]) c->lives[(*node)->in[i]->id].last_read = s;
        }
    }
    SL_EACH (remember, c->remembers) {
        life *next = &c->lives[(*remember)->in[SL_REMEMBER_NEXT]->id];
        next->last_read = SL_MAX(next->last_read, scan_of(c, *remember));
        /* A stage's outputs tell how many rows it made, and the scan must know. */
        life *rows = &c->lives[(*remember)->in[SL_REMEMBER_STATE]->producer->in[0]->id];
        rows->last_read = SL_MAX(rows->last_read, scan_of(c, *remember));
    }
    SL_EACH (output, plan->graph->outputs)
        c->lives[output->value->id].last_read = (int)plan->stages.count;
}

static bool add_output(cutter *c, sl_stage *stage, sl_value *value) {
    c->lives[value->id].slot =
        c->free_slots.count ? c->free_slots.items[--c->free_slots.count] : c->plan->slot_count++;
    return sl_array_push(&stage->span.outputs, value);
}

static bool list_borders(cutter *c, int index, const sl_node *node) {
    sl_stage *stage = &c->plan->stages.items[index];
    for (int i = 0; i < node->in_count; i++) {
        if (!node->in[i] || sl_value_constant(node->in[i])) continue;
        life *in = &c->lives[node->in[i]->id];
        if (in->made_in == index || in->listed_in == index) continue;
        in->listed_in = index;
        if (!sl_array_push(&stage->span.inputs, node->in[i])) return false;
        if (in->last_read == index && !sl_array_push(&stage->spent_slots, in->slot)) return false;
    }
    for (int i = 0; i < node->out_count; i++)
        if (c->lives[node->out[i]->id].last_read > index && !add_output(c, stage, node->out[i]))
            return false;
    return true;
}

/* The state enters the span and its next value leaves it, both without a slot. A later stage that
 * reads either has an output of its own. */
static bool list_feedback(cutter *c, int index, const sl_node *remember) {
    sl_stage *stage = &c->plan->stages.items[index];
    sl_value *state = remember->in[SL_REMEMBER_STATE];
    if (!list_borders(c, index, remember) ||
        (c->lives[state->id].last_read > index && !add_output(c, stage, state)))
        return false;
    sl_feedback feedback = {state->producer->name, (int)stage->span.inputs.count,
                            (int)stage->span.outputs.count,
                            state->producer->attr[SL_RECALL_INITIAL].tensor};
    return sl_array_push(&stage->feedback, feedback) && sl_array_push(&stage->span.inputs, state) &&
           sl_array_push(&stage->span.outputs, remember->in[SL_REMEMBER_NEXT]);
}

static int *slots_of(const cutter *c, sl_value *const values[], size_t count) {
    int *slots = sl_region_alloc(&c->plan->graph->region, count, sizeof(int));
    for (size_t i = 0; slots && i < count; i++) slots[i] = c->lives[values[i]->id].slot;
    return slots;
}

static bool connect_stage(cutter *c, int index) {
    sl_stage *stage = &c->plan->stages.items[index];
    SL_EACH (node, stage->span.nodes) {
        if (!list_borders(c, index, *node)) return false;
    }
    while (c->connected < c->remembers.count &&
           scan_of(c, c->remembers.items[c->connected]) == index)
        if (!list_feedback(c, index, c->remembers.items[c->connected++])) return false;
    SL_EACH (output, c->plan->graph->outputs) { /* the last stage hands out constants */
        if (index + 1 < (int)c->plan->stages.count) break;
        if (c->lives[output->value->id].slot < 0 && !add_output(c, stage, output->value))
            return false;
    }
    SL_EACH (slot, stage->spent_slots) {
        if (!sl_array_push(&c->free_slots, *slot)) return false;
    }
    stage->input_slots = slots_of(c, stage->span.inputs.items, stage->span.inputs.count);
    stage->output_slots = slots_of(c, stage->span.outputs.items, stage->span.outputs.count);
    if (!stage->input_slots || !stage->output_slots) return false;
    SL_EACH (feedback, stage->feedback)
        stage->input_slots[feedback->input] = stage->output_slots[feedback->output] = SL_NO_SLOT;
    return true;
}

static bool has_heavy_stage(const sl_plan *plan, const sl_group *group) {
    SL_EACH (stage, plan->stages) {
        if (!stage->light && stage->group == group) return true;
    }
    return false;
}

/* A light stage that shares its group with a model takes only the group's cores. */
static bool name_stage(sl_plan *plan, sl_stage *stage) {
    const sl_group *group = stage->group;
    bool owns_group = group && !(stage->light && has_heavy_stage(plan, group));
    if (group)
        stage->settings =
            owns_group ? *group : (sl_group){.name = group->name, .cores = group->cores};
    if (!stage->name) stage->name = owns_group ? group->name : stage->light ? "tokenize" : "main";
    int twins = 0;
    size_t length = strlen(stage->name);
    for (const sl_stage *before = stage; before-- > plan->stages.items && stage - before < 64;)
        twins +=
            strncmp(before->name, stage->name, length) == 0 && strchr("#", before->name[length]);
    if (twins)
        stage->name = sl_region_format(&plan->graph->region, "%s#%d", stage->name,
                                       (int)(stage - plan->stages.items) + 1);
    return stage->name != NULL;
}

static bool connect(cutter *c) {
    sl_plan *plan = c->plan;
    sl_graph *graph = plan->graph;
    SL_EACH (input, graph->inputs) c->lives[input->value->id].slot = plan->slot_count++;
    if (plan->stages.count == 0 && !sl_array_push(&plan->stages, (sl_stage){0})) return false;
    trace_reads(c);
    for (int s = 0; s < (int)plan->stages.count; s++)
        if (!connect_stage(c, s) || !name_stage(plan, &plan->stages.items[s])) return false;
    plan->output_slots = sl_region_alloc(&graph->region, graph->outputs.count, sizeof(int));
    for (size_t i = 0; plan->output_slots && i < graph->outputs.count; i++)
        plan->output_slots[i] = c->lives[graph->outputs.items[i].value->id].slot;
    return plan->output_slots != NULL;
}

sl_code sl_cut_stages(sl_plan *plan, bool stage_per_node, sl_status *st) {
    cutter c = {.plan = plan, .lives = sl_calloc(plan->graph->values.count, sizeof(life))};
    if (!c.lives) return sl_no_memory(st);
    for (size_t i = 0; i < plan->graph->values.count; i++) c.lives[i] = (life){-1, -1, -1, -1};
    sl_sorted_nodes nodes = {0};
    sl_code code = sl_sort_around_scans(plan->graph, &nodes, st);
    if (code == SL_OK) code = place_all(&c, &nodes, stage_per_node, st);
    if (code == SL_OK && !connect(&c)) code = sl_no_memory(st);
    sl_free(nodes.items);
    sl_free(c.lives);
    sl_free(c.free_slots.items);
    sl_free(c.remembers.items);
    return code;
}
