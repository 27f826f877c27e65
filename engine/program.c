/* Prepares a span's nodes and plans its arena. Sizes are symbolic, so the plan gives each value a
 * slot that no other live value has, and a frame grows each slot to the most that it has held. */
#include "engine/program.h"

#include "engine/alloc.h"
#include "engine/infer.h"
#include "engine/map.h"

/* Slots are matched to values by their sizes at this value of every symbol. */
enum { NOMINAL_SIZE = 32, SLOTS_COMPARED = 64 };

bool sl_span_init_whole(sl_span *span, const sl_graph *graph) {
    bool whole = true;
    *span = (sl_span){0};
    SL_EACH_NODE (node, graph) whole = whole && sl_array_push(&span->nodes, node);
    SL_EACH (input, graph->inputs) whole = whole && sl_array_push(&span->inputs, input->value);
    SL_EACH (output, graph->outputs) whole = whole && sl_array_push(&span->outputs, output->value);
    return whole;
}

void sl_span_deinit(sl_span *span) {
    sl_free(span->nodes.items);
    sl_free(span->inputs.items);
    sl_free(span->outputs.items);
    *span = (sl_span){0};
}

/* The registers of these values, which are added as they first appear; NULL without memory. */
static int *number_values(sl_program *program, sl_map *numbers, sl_value *const values[],
                          size_t count) {
    int *registers = sl_region_alloc(&program->region, count, sizeof(int));
    for (size_t i = 0; registers && i < count; i++) {
        const sl_value *value = values[i];
        const int *known = value ? sl_map_get(numbers, &value->id, sizeof(int)) : NULL;
        registers[i] = known ? *known : value ? (int)program->registers.count : SL_NO_REGISTER;
        if (known || !value) continue;
        sl_register added = {.value = value, .may_stride = true, .slot = SL_ON_HEAP};
        if (!sl_array_push(&program->registers, added) ||
            !sl_map_put(numbers, &value->id, sizeof(int), &registers[i]))
            return NULL;
    }
    return registers;
}

static bool number_span(sl_program *program, sl_map *numbers) {
    const sl_span *span = program->span;
    program->inputs = number_values(program, numbers, span->inputs.items, span->inputs.count);
    for (size_t s = 0; s < span->nodes.count; s++) {
        sl_step *step = &program->steps[s];
        const sl_node *node = step->node = span->nodes.items[s];
        step->folded = sl_node_is_folded(node);
        step->in = number_values(program, numbers, node->in, (size_t)node->in_count);
        step->out = number_values(program, numbers, node->out, (size_t)node->out_count);
        if (!step->in || !step->out) return false;
        program->widest = SL_MAX(program->widest, node->in_count + node->out_count);
    }
    program->outputs = number_values(program, numbers, span->outputs.items, span->outputs.count);
    return program->inputs && program->outputs;
}

static int64_t nominal(void *context, sl_dim symbol) {
    (void)context, (void)symbol;
    return NOMINAL_SIZE;
}

static int64_t nominal_bytes(const sl_program *program, const sl_register *reg) {
    return sl_value_bytes(program->graph, reg->value, nominal, NULL);
}

static void trace_step(sl_program *program, int index) {
    const sl_step *step = &program->steps[index];
    const sl_op *op = step->node->op;
    sl_register *registers = program->registers.items;
    for (int i = 0; i < step->node->in_count; i++) {
        if (step->in[i] == SL_NO_REGISTER) continue;
        sl_register *in = &registers[step->in[i]];
        in->last_step = SL_MAX(in->last_step, index);
        if (!(sl_port_at(op->inputs, i)->flags & SL_PORT_STRIDED)) in->may_stride = false;
    }
    for (int i = 0; i < step->node->out_count; i++) {
        sl_register *out = &registers[step->out[i]];
        out->computed = true;
        out->last_step = SL_MAX(out->last_step, index);
        if (!op->view) continue;
        sl_register *source = &registers[step->in[0]];
        source->last_step = SL_MAX(source->last_step, out->last_step);
        if (out->leaves && nominal_bytes(program, source) == nominal_bytes(program, out))
            source->leaves = true;
    }
}

/* Backwards, so that what is known of a view passes on to what it views. */
static void trace_lives(sl_program *program) {
    for (size_t i = 0; i < program->span->outputs.count; i++) {
        sl_register *out = &program->registers.items[program->outputs[i]];
        out->leaves = true;
        out->may_stride = false;
    }
    for (int s = (int)program->span->nodes.count - 1; s >= 0; s--)
        if (!program->steps[s].folded) trace_step(program, s);
}

typedef struct {
    int64_t bytes;
    int index;
    int next; /* in a list of slots that come free after one step, as index + 1 */
} slot;

typedef struct {
    slot *slots;
    int *vacant, vacant_count;
    int *ending; /* per step: the first of that list */
} arena_plan;

/* The vacant slot nearest in size, so that neither a small value wastes a large slot nor a large
 * one grows a small slot where a fitting one exists. */
static slot *take_slot(sl_program *program, arena_plan *plan, int64_t bytes) {
    int best = -1;
    int64_t best_gap = INT64_MAX;
    for (int i = plan->vacant_count - 1; i >= SL_MAX(0, plan->vacant_count - SLOTS_COMPARED); i--) {
        int64_t held = plan->slots[plan->vacant[i]].bytes;
        int64_t gap = held > bytes ? held - bytes : bytes - held;
        if (gap >= best_gap || gap > SL_MIN(held, bytes)) continue;
        best = i;
        best_gap = gap;
    }
    int index = best < 0 ? program->slot_count++ : plan->vacant[best];
    if (best >= 0) plan->vacant[best] = plan->vacant[--plan->vacant_count];
    plan->slots[index].index = index;
    plan->slots[index].bytes = SL_MAX(plan->slots[index].bytes, bytes);
    return &plan->slots[index];
}

static void assign_slots(sl_program *program, arena_plan *plan) {
    for (size_t s = 0; s < program->span->nodes.count; s++) {
        const sl_step *step = &program->steps[s];
        for (int i = 0; i < step->node->out_count; i++) {
            sl_register *out = &program->registers.items[step->out[i]];
            if (!out->computed || out->leaves || step->node->op->flags & SL_OP_ALLOCATES) continue;
            slot *taken = take_slot(program, plan, nominal_bytes(program, out));
            out->slot = taken->index;
            taken->next = plan->ending[out->last_step];
            plan->ending[out->last_step] = taken->index + 1;
        }
        for (int at = plan->ending[s]; at; at = plan->slots[at - 1].next)
            plan->vacant[plan->vacant_count++] = at - 1;
    }
}

static bool plan_arena(sl_program *program) {
    arena_plan plan = {.slots = sl_calloc(program->registers.count, sizeof(slot)),
                       .vacant = sl_calloc(program->registers.count, sizeof(int)),
                       .ending = sl_calloc(program->span->nodes.count, sizeof(int))};
    bool planned = plan.slots && plan.vacant && plan.ending;
    trace_lives(program);
    if (planned) assign_slots(program, &plan);
    sl_free(plan.slots);
    sl_free(plan.vacant);
    sl_free(plan.ending);
    return planned;
}

static sl_code prepare_step(const sl_graph *graph, sl_step *step, sl_locals *shared,
                            sl_status *st) {
    const sl_node *node = step->node;
    if (step->folded || !node->op->prepare) return SL_OK;
    sl_call call;
    SL_TRY(sl_planned_call_init(&call, graph, node, st));
    for (int i = 0; i < node->in_count; i++) /* the call's tensors are copies */
        if (node->in[i] && node->in[i]->symbolic) ((sl_tensor *)call.in[i])->data = NULL;
    call.locals = shared;
    sl_code code = node->op->prepare(&call);
    step->state = call.state;
    step->absorbed = call.absorbed;
    sl_planned_call_deinit(&call);
    return code == SL_OK ? SL_OK : sl_context(st, "node '%s'", node->name);
}

static void release_absorbed(const sl_step *step) {
    for (int i = 0; i < SL_MIN(step->node->in_count, 32); i++) {
        sl_value *constant = step->node->in[i];
        if (!(step->absorbed >> i & 1) || ++constant->absorbed < constant->readers.count ||
            constant->exported)
            continue;
        sl_buffer_release(constant->tensor.buffer);
        constant->tensor.buffer = NULL;
        constant->tensor.data = NULL;
    }
}

static sl_code build(sl_program *program, sl_graph *consumed, sl_status *st) {
    sl_map numbers = {0};
    program->steps = sl_region_alloc(&program->region, program->span->nodes.count, sizeof(sl_step));
    bool numbered = program->steps && number_span(program, &numbers);
    sl_map_deinit(&numbers);
    if (!numbered || !plan_arena(program)) return sl_no_memory(st);
    for (size_t s = 0; s < program->span->nodes.count; s++) {
        SL_TRY(prepare_step(program->graph, &program->steps[s],
                            consumed ? &consumed->prepared : NULL, st));
        if (consumed) release_absorbed(&program->steps[s]);
    }
    return SL_OK;
}

static sl_code create(const sl_graph *graph, const sl_span *span, sl_graph *consumed,
                      sl_program **out_program, sl_status *st) {
    sl_program *program = sl_calloc(1, sizeof *program);
    if (!program) return sl_no_memory(st);
    program->graph = graph;
    program->span = span;
    sl_code code = build(program, consumed, st);
    if (code == SL_OK)
        *out_program = program;
    else
        sl_program_destroy(program);
    return code;
}

sl_code sl_program_create(const sl_graph *graph, const sl_span *span, sl_program **out_program,
                          sl_status *st) {
    return create(graph, span, NULL, out_program, st);
}

sl_code sl_program_create_consuming(sl_graph *graph, const sl_span *span, sl_program **out_program,
                                    sl_status *st) {
    return create(graph, span, graph, out_program, st);
}

void sl_program_destroy(sl_program *program) {
    if (!program) return;
    for (size_t s = 0; program->steps && s < program->span->nodes.count; s++) {
        const sl_step *step = &program->steps[s];
        if (step->state && step->node->op->destroy) step->node->op->destroy(step->state);
    }
    sl_free(program->registers.items);
    sl_region_deinit(&program->region);
    sl_free(program);
}

void sl_program_each_weight(const sl_program *program, sl_buffer_visitor *visit, void *context) {
    SL_EACH (reg, program->registers) {
        if (reg->value->tensor.buffer) visit(context, reg->value->tensor.buffer);
    }
    for (size_t s = 0; s < program->span->nodes.count; s++) {
        const sl_step *step = &program->steps[s];
        if (step->state && step->node->op->each_weight)
            step->node->op->each_weight(step->state, visit, context);
    }
}

int64_t sl_program_arena_bytes(const sl_program *program, sl_symbol_lookup *lookup, void *context) {
    int64_t total = 0;
    for (int i = 0; i < program->slot_count; i++) {
        int64_t most = 0;
        SL_EACH (reg, program->registers) {
            if (reg->slot != i) continue;
            int64_t bytes = sl_value_bytes(program->graph, reg->value, lookup, context);
            most = SL_MAX(most, bytes);
        }
        total = sl_dim_add(NULL, total, most);
    }
    return total;
}
