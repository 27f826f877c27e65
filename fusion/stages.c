/* Cuts the graph into a chain of stages: one for each run of a group's nodes, and one of their own
 * for tokenizers, so that the next stage knows each text's length when it makes up its batches. */
#include <string.h>

#include "engine/alloc.h"
#include "fusion/edit.h"
#include "fusion/passes.h"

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

/* Into the earliest stage of its kind that has its operands, together with its glue. */
static bool place_node(cutter *c, sl_node *node, bool alone) {
    sl_plan *plan = c->plan;
    int count = (int)plan->stages.count, at = alone ? count : latest_operand(c, node);
    while (at < count && (plan->stages.items[at].span.nodes.items[0]->group != node->group ||
                          plan->stages.items[at].light != tokenizes(node)))
        at++;
    if (at == count && !sl_array_push(&plan->stages, (sl_stage){.name = alone ? node->name : NULL,
                                                                .light = tokenizes(node)}))
        return false;
    for (int i = 0; i < node->in_count; i++) {
        sl_node *producer = node->in[i] ? node->in[i]->producer : NULL;
        if (producer && sl_node_is_glue(producer) && !append(c, at, producer)) return false;
    }
    return append(c, at, node);
}

static void trace_reads(cutter *c) {
    const sl_plan *plan = c->plan;
    for (int s = 0; s < (int)plan->stages.count; s++) {
        SL_EACH (node, plan->stages.items[s].span.nodes) {
            for (int i = 0; i < (*node)->in_count; i++)
                if ((*node)->in[i]) c->lives[(*node)->in[i]->id].last_read = s;
        }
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
        life *in =
            node->in[i] && !sl_value_constant(node->in[i]) ? &c->lives[node->in[i]->id] : NULL;
        if (!in || in->made_in == index || in->listed_in == index) continue;
        in->listed_in = index;
        if (!sl_array_push(&stage->span.inputs, node->in[i])) return false;
        if (in->last_read == index && !sl_array_push(&stage->spent_slots, in->slot)) return false;
    }
    for (int i = 0; i < node->out_count; i++)
        if (c->lives[node->out[i]->id].last_read > index && !add_output(c, stage, node->out[i]))
            return false;
    return true;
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
    return stage->input_slots && stage->output_slots;
}

static bool has_heavy_stage(const sl_plan *plan, const sl_group *group) {
    SL_EACH (stage, plan->stages) {
        if (!stage->light && stage->span.nodes.items[0]->group == group) return true;
    }
    return false;
}

/* A tokenizer that shares its group with a model takes only the group's cores. */
static bool name_stage(sl_plan *plan, sl_stage *stage) {
    const sl_group *group = stage->span.nodes.count ? stage->span.nodes.items[0]->group : NULL;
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

static bool cut(cutter *c, bool stage_per_node) {
    sl_plan *plan = c->plan;
    sl_graph *graph = plan->graph;
    for (size_t i = 0; i < graph->values.count; i++) c->lives[i] = (life){-1, -1, -1, -1};
    SL_EACH (input, graph->inputs) c->lives[input->value->id].slot = plan->slot_count++;
    SL_EACH_NODE (node, graph) {
        if (!sl_node_is_glue(node) && !place_node(c, node, stage_per_node)) return false;
    }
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
    bool done = c.lives && cut(&c, stage_per_node);
    sl_free(c.lives);
    sl_free(c.free_slots.items);
    return done ? SL_OK : sl_no_memory(st);
}
