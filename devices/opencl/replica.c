/* Enqueues a batch: shapes are worked out on the host, node by node, while the device computes. */
#include "devices/opencl/replica.h"

#include <string.h>

#include "devices/opencl/bridge.h"
#include "nodes/tensor/gather.h"

typedef struct {
    sl_cl_queue queue;
    sl_cl_job job;
    sl_tensor **operands;
    const void **staged; /* as the span's outputs: where each is downloaded to, or NULL */
    const sl_cl_report *report;
    sl_batch *batch;
    bool faulted; /* what the driver gave it may be unusable */
} replica;

static void ended(sl_cl_flight *flight, const sl_status *fault);

void sl_cl_replica_destroy(void *context) {
    replica *self = context;
    sl_cl_queue_deinit(&self->queue);
    sl_free(self->job.values);
    sl_free(self->job.temporaries.items);
    sl_free(self->operands);
    sl_free(self->staged);
    sl_free(self);
}

void *sl_cl_replica_create(const void *built, int64_t limit_bytes) {
    const sl_cl_stage *stage = built;
    replica *self = sl_calloc(1, sizeof *self);
    if (!self) return NULL;
    sl_cl_queue_init(&self->queue, stage, limit_bytes);
    self->queue.flight.ended = ended;
    self->job = (sl_cl_job){&self->queue, sl_calloc(stage->registers.count, sizeof(sl_cl_value))};
    self->operands = sl_calloc((size_t)stage->widest, sizeof(sl_tensor *));
    self->staged = sl_calloc(stage->span->outputs.count, sizeof(void *));
    if (self->job.values && self->operands && self->staged) return self;
    sl_cl_replica_destroy(self);
    return NULL;
}

static bool is_on_host(const sl_cl_value *value) { return value->host.dtype != SL_NONE; }

static sl_code bind_operand(replica *self, int input, sl_status *st) {
    const sl_cl_step *step = self->job.step;
    self->operands[input] = NULL;
    if (step->in[input] == SL_CL_NO_VALUE) return SL_OK;
    sl_cl_value *value = &self->job.values[step->in[input]];
    sl_tensor *in = is_on_host(value) ? &value->host : &value->device.tensor;
    const sl_op *op = step->node->op;
    const unsigned flags = sl_port_at(op->inputs, input)->flags;
    const char *name = step->node->in[input]->name;
    if (in->dtype == SL_NONE)
        return flags & SL_PORT_OPTIONAL
                   ? SL_OK
                   : sl_fail(st, SL_INVALID_INPUT, "input '%s' is missing", name);
    if (in->layout == SL_RAGGED && !(flags & SL_PORT_RAGGED))
        return sl_fail(st, SL_INTERNAL, "'%s' was not padded", name);
    const bool host_reads =
        flags & SL_PORT_PARAMETER || (!step->how && !(op->flags & SL_OP_READS_SHAPE));
    if (host_reads && !is_on_host(value))
        return sl_fail(st, SL_INTERNAL, "'%s' is not on the host", name);
    self->operands[input] = in;
    return SL_OK;
}

static sl_code bind(replica *self, sl_call *call) {
    const sl_cl_step *step = self->job.step;
    for (int i = 0; i < call->in_count; i++) SL_TRY(bind_operand(self, i, call->st));
    for (int i = 0; i < call->out_count; i++) {
        sl_cl_value *value = &self->job.values[step->out[i]];
        *value = (sl_cl_value){.owns_host = !step->how};
        sl_tensor *out = step->how ? &value->device.tensor : &value->host;
        out->dtype = step->node->out[i]->tensor.dtype;
        self->operands[call->in_count + i] = out;
    }
    call->in = (const sl_tensor *const *)self->operands;
    call->out = self->operands + call->in_count;
    return SL_OK;
}

static sl_code allocate_on_host(replica *self, sl_tensor *tensor) {
    sl_cl_charge(&self->queue, sl_tensor_bytes(tensor));
    SL_TRY(self->queue.status.code);
    return sl_tensor_allocate(tensor, &self->queue.status);
}

static bool gives_nothing(const sl_call *call) {
    for (int i = 0; i < call->out_count; i++)
        if (sl_tensor_count(call->out[i]) > 0) return false;
    return true;
}

static sl_code run_on_host(replica *self, sl_call *call) {
    const sl_op *op = call->node->op;
    if (op->flags & SL_OP_ALLOCATES) return op->run(call);
    SL_TRY(op->reshape(call));
    for (int i = 0; i < call->out_count; i++) SL_TRY(allocate_on_host(self, call->out[i]));
    return gives_nothing(call) ? SL_OK : op->run(call);
}

/* A view may read the data of any operand but the first. */
static bool may_view(const sl_cl_job *job) {
    const sl_call *call = job->call;
    for (int i = 1; i < call->in_count; i++)
        if (call->in[i] && !is_on_host(&job->values[job->step->in[i]])) return false;
    /* A broadcast costs nothing to view, but its readers walk all of it. */
    return call->node->op->view && !gives_nothing(call) &&
           sl_tensor_bytes(call->out[0]) <= job->queue->limit_bytes &&
           sl_tensor_count(call->out[0]) <= SL_CL_MOST_ELEMENTS;
}

static bool take_views(replica *self, sl_call *call) {
    sl_cl_job *job = &self->job;
    if (!may_view(job)) return false;
    sl_cl_view source = sl_cl_in(job, 0);
    /* An operator that takes no strides gives a dense view, whatever it is shown. */
    if (!(call->node->op->inputs[0].flags & SL_PORT_STRIDED) &&
        !sl_tensor_contiguous(&source.tensor))
        return false;
    sl_tensor *const shown = self->operands[0];
    self->operands[0] = &source.tensor;
    const bool viewed = call->node->op->view(call);
    self->operands[0] = shown;
    for (int i = 0; viewed && i < call->out_count; i++) {
        sl_cl_value *out = &job->values[job->step->out[i]];
        out->device.tensor.layout = SL_STRIDED;
        out->device.memory = source.memory;
        out->block = job->values[job->step->in[0]].block;
        if (out->block) out->block->users++;
    }
    return viewed;
}

static sl_code run_on_device(replica *self, sl_call *call) {
    sl_cl_job *job = &self->job;
    SL_TRY(call->node->op->reshape(call));
    if (take_views(self, call)) return self->queue.status.code;
    for (int i = 0; i < call->out_count; i++) {
        sl_cl_value *out = &job->values[job->step->out[i]];
        out->block = sl_cl_take_block(&self->queue, call->out[i]);
        if (!out->block) return self->queue.status.code;
        out->device = sl_cl_dense_view(call->out[i], out->block->memory);
    }
    if (!gives_nothing(call)) job->step->how->run(job);
    return self->queue.status.code;
}

static void give_back_temporaries(replica *self) {
    SL_EACH (block, self->job.temporaries) sl_cl_pool_give(&self->queue.on_device, *block);
    self->job.temporaries.count = 0;
}

static void give_back_spent(replica *self, const int registers[], int count, int step) {
    for (int i = 0; i < count; i++) {
        if (registers[i] == SL_CL_NO_VALUE ||
            self->queue.stage->registers.items[registers[i]].last_step != step)
            continue;
        sl_cl_value *value = &self->job.values[registers[i]];
        sl_cl_pool_give(&self->queue.on_device, value->block);
        value->block = NULL;
    }
}

static sl_code run_step(replica *self, int index) {
    const sl_cl_step *step = self->job.step = &self->queue.stage->steps.items[index];
    const sl_node *node = step->node;
    sl_call call = {.node = node,
                    .attr = node->attr,
                    .in_count = node->in_count,
                    .out_count = node->out_count,
                    .st = &self->queue.status,
                    .state = step->state,
                    .threads = 1,
                    .tally = &self->batch->tally};
    self->job.call = &call;
    sl_code code = bind(self, &call);
    if (code == SL_OK) code = step->how ? run_on_device(self, &call) : run_on_host(self, &call);
    self->job.call = NULL;
    give_back_temporaries(self);
    give_back_spent(self, step->in, node->in_count, index);
    give_back_spent(self, step->out, node->out_count, index);
    return code == SL_OK ? SL_OK : sl_context(call.st, "node '%s'", node->name);
}

static sl_code hand_over(replica *self, size_t index) {
    const sl_cl_value *value = &self->job.values[self->queue.stage->outputs[index]];
    sl_tensor *out = &self->batch->out[index];
    if (value->host.buffer) {
        *out = sl_tensor_share(&value->host);
        return SL_OK;
    }
    if (is_on_host(value)) return sl_tensor_clone(&value->host, out, &self->queue.status);
    const sl_tensor *result = &value->device.tensor;
    if (result->dtype == SL_NONE) return SL_OK;
    *out = sl_tensor_shaped(result->dtype, result->rank, result->shape);
    SL_TRY(allocate_on_host(self, out));
    const sl_cl_view dense = sl_cl_dense(&self->job, value->device);
    self->staged[index] = sl_cl_download(&self->queue, dense.memory, sl_tensor_bytes(out));
    give_back_temporaries(self);
    return self->queue.status.code;
}

static void set_values(replica *self) {
    const sl_cl_stage *stage = self->queue.stage;
    for (size_t i = 0; i < stage->registers.count; i++) {
        const sl_cl_register *reg = &stage->registers.items[i];
        sl_cl_value *value = &self->job.values[i];
        *value = (sl_cl_value){0};
        if (sl_value_constant(reg->value)) value->host = reg->value->tensor;
        if (reg->resident) value->device = sl_cl_dense_view(&value->host, reg->resident);
    }
    for (size_t i = 0; i < stage->span->inputs.count; i++)
        self->job.values[stage->inputs[i]] = (sl_cl_value){self->batch->in[i]};
    for (size_t i = 0; i < stage->span->outputs.count; i++) {
        self->batch->out[i] = (sl_tensor){0};
        self->staged[i] = NULL;
    }
}

static sl_code enqueue(replica *self) {
    const sl_cl_stage *stage = self->queue.stage;
    SL_TRY(self->queue.status.code);
    for (size_t s = 0; s < stage->steps.count; s++) SL_TRY(run_step(self, (int)s));
    for (size_t i = 0; i < stage->span->outputs.count; i++) SL_TRY(hand_over(self, i));
    return SL_OK;
}

/* Also after the host has refused a node, since the CPU would have failed at an earlier one. */
static void ask_for_report(replica *self) {
    sl_cl_queue *queue = &self->queue;
    self->report = NULL;
    if (!queue->tests.count || queue->status.code == SL_UNAVAILABLE) return;
    const sl_status refusal = queue->status;
    queue->status.code = SL_OK;
    self->report = sl_cl_download(queue, sl_cl_report_memory(queue), sizeof *self->report);
    if (!sl_cl_failed(queue)) queue->status = refusal;
}

static void read_report(const replica *self, sl_status *st) {
    if (!self->report || (size_t)self->report->check >= self->queue.tests.count) return;
    const sl_cl_test *test = &self->queue.tests.items[self->report->check];
    if (test->kind == SL_CL_CHECKS_DIVISOR)
        sl_status_set(st, SL_INVALID_INPUT, "integer division by zero");
    else
        sl_refuse_index(st, test->kind == SL_CL_CHECKS_ID, self->report->id, test->axis,
                        test->size);
    if (test->inner) sl_context(st, "node '%.*s'", test->inner_bytes, test->inner);
    sl_context(st, "node '%s'", test->node->name);
}

static void ended(sl_cl_flight *flight, const sl_status *fault) {
    replica *self = SL_CONTAINER_OF(flight, replica, queue.flight);
    sl_batch *batch = self->batch;
    batch->status = fault ? *fault : self->queue.status;
    self->faulted = batch->status.code == SL_UNAVAILABLE;
    if (!self->faulted) read_report(self, &batch->status);
    for (size_t i = 0; i < self->queue.stage->span->outputs.count; i++) {
        if (batch->status.code != SL_OK)
            sl_tensor_release(&batch->out[i]);
        else if (self->staged[i])
            memcpy(batch->out[i].data, self->staged[i], (size_t)sl_tensor_bytes(&batch->out[i]));
    }
    batch->complete(batch);
}

void sl_cl_submit(void *context, sl_batch *batch) {
    replica *self = context;
    sl_cl_queue *queue = &self->queue;
    self->batch = batch;
    if (self->faulted) sl_cl_queue_close(queue);
    sl_cl_queue_begin(queue);
    set_values(self);
    enqueue(self);
    ask_for_report(self);
    for (size_t i = 0; i < queue->stage->registers.count; i++)
        if (self->job.values[i].owns_host) sl_tensor_release(&self->job.values[i].host);
    /* Commands touch only the queue's own memory, so a fault need not wait for them. */
    if (queue->flight.commands.count && queue->status.code != SL_UNAVAILABLE &&
        SL_CL_CALL(&queue->status, Flush, queue->handle) == SL_OK)
        sl_cl_watch_add(queue->stage->context->watch, &queue->flight);
    else
        ended(&queue->flight, NULL);
}
