#include "devices/opencl/stage.h"

#include "devices/opencl/bridge.h"
#include "engine/infer.h"

sl_code sl_cl_check_size(const sl_cl_context *context, const sl_tensor *tensor, sl_status *st) {
    if (sl_tensor_count(tensor) <= SL_CL_MOST_ELEMENTS &&
        sl_tensor_bytes(tensor) <= context->largest_buffer)
        return SL_OK;
    return sl_fail(st, SL_TOO_LARGE,
                   "a tensor of shape %s is too large for %s, which takes %s and %d elements",
                   sl_shape_text(NULL, tensor).text, context->name.text,
                   sl_size_text(context->largest_buffer).text, SL_CL_MOST_ELEMENTS);
}

sl_code sl_cl_make_resident(const sl_cl_context *context, const void *data, int64_t bytes,
                            cl_mem *out_memory, sl_status *st) {
    cl_int error = CL_SUCCESS;
    *out_memory = sl_cl.CreateBuffer(context->handle, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
                                     (size_t)bytes, (void *)data, &error);
    return sl_cl_check(error, "clCreateBuffer", st);
}

typedef struct {
    sl_cl_stage *stage;
    int *numbers; /* by a value's id: its register + 1, or 0 */
} numbering;

/* The registers of values that `step` uses; NULL without memory. */
static int *number(const numbering *all, sl_value *const values[], size_t count, size_t step) {
    sl_cl_stage *self = all->stage;
    int *registers = sl_region_alloc(&self->region, count, sizeof(int));
    for (size_t i = 0; registers && i < count; i++) {
        registers[i] = SL_CL_NO_VALUE;
        if (!values[i]) continue;
        int *known = &all->numbers[values[i]->id];
        if (!*known && !sl_array_push(&self->registers, (sl_cl_register){values[i]})) return NULL;
        if (!*known) *known = (int)self->registers.count;
        registers[i] = *known - 1;
        self->registers.items[registers[i]].last_step = (int)step;
    }
    return registers;
}

static bool add_step(const numbering *all, const sl_node *node) {
    sl_cl_stage *self = all->stage;
    const sl_bridge *bridge = sl_device_bridge(&self->context->device, node->op);
    const sl_cl_step step = {node, number(all, node->in, (size_t)node->in_count, self->steps.count),
                             number(all, node->out, (size_t)node->out_count, self->steps.count),
                             bridge ? bridge->how : NULL};
    self->widest = SL_MAX(self->widest, node->in_count + node->out_count);
    return step.in && step.out && sl_array_push(&self->steps, step);
}

static bool list_steps(sl_cl_stage *self) {
    const sl_span *span = self->span;
    const numbering all = {self, sl_calloc(self->graph->values.count, sizeof(int))};
    if (all.numbers) self->inputs = number(&all, span->inputs.items, span->inputs.count, 0);
    bool listed = self->inputs;
    SL_EACH (node, span->nodes)
        listed = listed && (sl_node_is_folded(*node) || add_step(&all, *node));
    if (listed)
        self->outputs = number(&all, span->outputs.items, span->outputs.count, self->steps.count);
    sl_free(all.numbers);
    return self->outputs;
}

static sl_code prepare_on_host(const sl_cl_stage *self, sl_cl_step *step, sl_status *st) {
    if (!step->node->op->prepare) return SL_OK;
    sl_call call;
    SL_TRY(sl_planned_call_init(&call, self->graph, step->node, st));
    const sl_code code = step->node->op->prepare(&call);
    step->state = call.state;
    sl_planned_call_deinit(&call);
    return code;
}

static sl_code upload_constants(sl_cl_stage *self, const sl_cl_step *step, sl_status *st) {
    for (int i = 0; i < step->node->in_count; i++) {
        if (!sl_value_constant(step->node->in[i]) ||
            sl_port_at(step->node->op->inputs, i)->flags & SL_PORT_PARAMETER)
            continue;
        sl_cl_register *constant = &self->registers.items[step->in[i]];
        const sl_tensor *tensor = &constant->value->tensor;
        if (constant->resident || sl_tensor_count(tensor) == 0) continue;
        SL_TRY(sl_cl_check_size(self->context, tensor, st));
        SL_TRY(sl_cl_make_resident(self->context, tensor->data, sl_tensor_bytes(tensor),
                                   &constant->resident, st));
    }
    return SL_OK;
}

static sl_code prepare_step(sl_cl_stage *self, sl_cl_step *step, sl_status *st) {
    if (!step->how) return prepare_on_host(self, step, st);
    self->kernels |= step->how->kernels | SL_CL_USES(COPY) | SL_CL_USES(TRANSPOSE);
    SL_TRY(upload_constants(self, step, st));
    return step->how->prepare ? step->how->prepare(self, step, st) : SL_OK;
}

static sl_code prepare(sl_cl_stage *self, sl_status *st) {
    if (!list_steps(self)) return sl_no_memory(st);
    SL_EACH (step, self->steps) {
        if (prepare_step(self, step, st) != SL_OK)
            return sl_context(st, "node '%s'", step->node->name);
    }
    return sl_cl_compile(self->context, self->kernels, st);
}

sl_code sl_cl_stage_build(const sl_device *device, sl_graph *graph, const sl_stage *stage,
                          void **out_built, sl_status *st) {
    sl_cl_stage *self = sl_alloc(sizeof *self);
    if (!self) return sl_no_memory(st);
    *self = (sl_cl_stage){device->context, graph, &stage->span};
    const sl_code code = prepare(self, st);
    if (code == SL_OK)
        *out_built = self;
    else
        sl_cl_stage_destroy(self);
    return code;
}

void sl_cl_stage_destroy(void *built) {
    sl_cl_stage *self = built;
    SL_EACH (step, self->steps) {
        if (step->state && step->node->op->destroy) step->node->op->destroy(step->state);
        if (step->table) sl_cl.ReleaseMemObject(step->table);
    }
    SL_EACH (reg, self->registers) {
        if (reg->resident) sl_cl.ReleaseMemObject(reg->resident);
    }
    sl_free(self->steps.items);
    sl_free(self->registers.items);
    sl_region_deinit(&self->region);
    sl_free(self);
}

/* The most that is alive at any step, as if no result were a view. */
int64_t sl_cl_stage_arena_bytes(const void *built, sl_symbol_lookup *lookup, void *context) {
    const sl_cl_stage *self = built;
    int64_t alive = 0, most = 0, *ending = sl_calloc(self->steps.count + 1, sizeof *ending);
    for (size_t s = 0; ending && s < self->steps.count && most < INT64_MAX; s++) {
        const sl_cl_step *step = &self->steps.items[s];
        for (int i = 0; i < step->node->out_count; i++) {
            const sl_cl_register *out = &self->registers.items[step->out[i]];
            const int64_t bytes = sl_value_bytes(self->graph, out->value, lookup, context);
            alive = sl_dim_add(NULL, alive, bytes);
            ending[out->last_step] = sl_dim_add(NULL, ending[out->last_step], bytes);
        }
        most = SL_MAX(most, alive);
        alive -= ending[s];
    }
    sl_free(ending);
    return most;
}
