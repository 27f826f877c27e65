/* A batch goes from the worker to the device, by way of the compiler's thread if its model is new.
 * The device's callback is not told how the run went, and may neither ask nor let the request be
 * started again before it has returned. So it passes the batch to the finisher's thread. */
#include "devices/openvino/replica.h"

#include "devices/openvino/buckets.h"
#include "engine/alloc.h"

typedef struct {
    sl_ov_stage *stage;
    int64_t limit_bytes;
    sl_ov_pass exact, padded;
    int64_t *key;
    SL_ARRAY(int32_t) measured;

    sl_errand errand;
    sl_batch *batch;
    sl_ov_pass *pass; /* the one that the device runs */
    sl_ov_model *model;
    sl_ov_request *request;
} replica;

void *sl_ov_replica_create(const void *built, int64_t limit_bytes) {
    replica *self = sl_calloc(1, sizeof *self);
    if (!self) return NULL;
    sl_ov_stage *stage = self->stage = (sl_ov_stage *)built;
    self->limit_bytes = limit_bytes;
    self->key = sl_calloc(stage->key_length, sizeof *self->key);
    const bool ready = self->key && sl_ov_pass_init(&self->exact, stage->graph, stage->stage) &&
                       (!stage->device->static_shapes ||
                        sl_ov_pass_init(&self->padded, stage->graph, stage->stage));
    self->exact.chores = self->padded.chores = stage->chores;
    if (ready) return self;
    sl_ov_replica_destroy(self);
    return NULL;
}

void sl_ov_replica_destroy(void *context) {
    replica *self = context;
    sl_ov_pass_deinit(&self->exact);
    sl_ov_pass_deinit(&self->padded);
    sl_free(self->measured.items);
    sl_free(self->key);
    sl_free(self);
}

static void complete(replica *self, sl_code code) {
    sl_batch *batch = self->batch;
    if (code == SL_UNAVAILABLE || code == SL_NO_MEMORY) { /* it may be in any state */
        sl_ov_request_destroy(self->request);
        self->request = NULL;
    }
    if (self->model) sl_ov_model_release(self->stage, self->model, self->request);
    if (self->pass != &self->exact) sl_ov_pass_clear(self->pass);
    sl_ov_pass_clear(&self->exact);
    for (size_t i = 0; code != SL_OK && i < self->stage->stage->span.outputs.count; i++)
        sl_tensor_release(&batch->out[i]);
    batch->status.code = code;
    batch->complete(batch);
}

/* Padding is left out on the axes that hold nothing but rows or tokens. Along any other it lies
 * between the batch's own entries. */
static sl_code cut_for_check(const replica *self, const sl_value *value, sl_tensor *out_cut) {
    const sl_tensor *padded = sl_ov_tensor(self->pass, value);
    sl_dim shape[SL_MAX_RANK];
    for (int a = 0; a < padded->rank; a++)
        shape[a] = sl_dim_is_symbol(self->stage->graph->symbols, value->tensor.shape[a])
                       ? sl_ov_tensor(&self->exact, value)->shape[a]
                       : padded->shape[a];
    return sl_ov_cut_back(padded, shape, out_cut, &self->batch->status);
}

static sl_code check_node(const replica *self, const sl_node *node) {
    const sl_stage *stage = self->stage->stage;
    sl_call call = sl_ov_call(self->pass, node, &self->batch->status);
    sl_tensor *cuts = sl_calloc((size_t)node->in_count, sizeof *cuts);
    if (!cuts) return sl_no_memory(call.st);
    sl_code code = SL_OK;
    for (int i = 0; code == SL_OK && i < node->in_count; i++) {
        if (!sl_ov_is_checked(stage, node, i)) continue;
        code = cut_for_check(self, node->in[i], &cuts[i]);
        self->pass->operands[i] = &cuts[i];
    }
    if (code == SL_OK) code = sl_ov_how_of(stage, node)->check(&call);
    for (int i = 0; i < node->in_count; i++) sl_tensor_release(&cuts[i]);
    sl_free(cuts);
    return code;
}

static sl_code hand_over(replica *self) {
    const sl_stage *stage = self->stage->stage;
    sl_status *st = &self->batch->status;
    SL_EACH (node, stage->span.nodes) {
        if (sl_ov_computes(self->pass, *node) && sl_ov_how_of(stage, *node)->check &&
            sl_tensor_count(sl_ov_tensor(self->pass, (*node)->out[0])) > 0 &&
            check_node(self, *node) != SL_OK)
            return sl_context(st, "node '%s'", (*node)->name);
    }
    for (size_t i = 0; i < stage->span.outputs.count; i++) {
        const sl_value *value = stage->span.outputs.items[i];
        const sl_tensor *exact = sl_ov_tensor(&self->exact, value);
        if (sl_ov_makes(self->pass, value))
            SL_TRY(sl_ov_cut_back(sl_ov_tensor(self->pass, value), exact->shape,
                                  &self->batch->out[i], st));
        else if (exact->buffer || exact->dtype == SL_NONE)
            self->batch->out[i] = sl_tensor_share(exact);
        else
            SL_TRY(sl_tensor_clone(exact, &self->batch->out[i], st));
    }
    return SL_OK;
}

static void finish(sl_errand *errand) {
    replica *self = SL_CONTAINER_OF(errand, replica, errand);
    const sl_code code =
        SL_OV_CALL(&self->batch->status, infer_request_wait, self->request->handle);
    complete(self, code == SL_OK ? hand_over(self) : code);
}

static void on_done(void *context) {
    replica *self = context;
    sl_errands_post(&self->stage->device->finisher, &self->errand, finish);
}

static sl_code measure(replica *self, sl_tensor *out_list, sl_status *st) {
    self->measured.count = 0;
    SL_EACH (wanted, self->model->measurements) {
        const sl_call call = sl_ov_call(self->pass, wanted->node, st);
        if (!sl_array_push(&self->measured, (int32_t)wanted->measure(&call, wanted->which)))
            return sl_no_memory(st);
    }
    *out_list = (sl_tensor){.dtype = SL_I32,
                            .rank = 1,
                            .shape = {(int64_t)self->measured.count},
                            .data = self->measured.items};
    return SL_OK;
}

static sl_code allocate_results(replica *self, sl_status *st) {
    SL_EACH (result, self->stage->results)
        SL_TRY(sl_tensor_allocate(sl_ov_tensor(self->pass, *result), st));
    return SL_OK;
}

static sl_code bind_tensors(replica *self, sl_status *st) {
    static int32_t nothing;
    const sl_tensor zero = {.dtype = SL_I32, .data = &nothing};
    ov_request *request = self->request->handle;
    sl_tensor measured;
    SL_TRY(measure(self, &measured, st));
    SL_TRY(allocate_results(self, st));
    for (size_t i = 0; i < self->model->inputs.count; i++) {
        const int tag = self->model->inputs.items[i];
        const sl_tensor *own = tag == SL_OV_MEASUREMENTS ? &measured : &zero;
        SL_TRY(sl_ov_bind(request, false, i, tag < 0 ? own : &self->pass->tensors[tag], st));
    }
    for (size_t i = 0; i < self->stage->results.count; i++)
        SL_TRY(sl_ov_bind(request, true, i, sl_ov_tensor(self->pass, self->stage->results.items[i]),
                          st));
    return SL_OK;
}

/* Once it has succeeded, the replica is no longer the caller's. */
static sl_code start(replica *self, sl_status *st) {
    SL_TRY(sl_ov_request_take(self->stage, self->model, &self->request, st));
    SL_TRY(bind_tensors(self, st));
    sl_ov_request *request = self->request;
    request->callback = (ov_callback){on_done, self};
    SL_TRY(SL_OV_CALL(st, infer_request_set_callback, request->handle, &request->callback));
    return SL_OV_CALL(st, infer_request_start_async, request->handle);
}

static void compile_and_start(sl_errand *errand) {
    replica *self = SL_CONTAINER_OF(errand, replica, errand);
    sl_status *st = &self->batch->status;
    sl_code code = sl_ov_model_compile(self->stage, self->pass, self->key, &self->model, st);
    if (code == SL_OK) code = start(self, st);
    if (code != SL_OK) complete(self, code);
}

/* OpenVINO's operators do not agree on what a sum or a product of nothing is, and an NPU refuses
 * such shapes. */
static void run_with_empty_values(sl_errand *errand) {
    replica *self = SL_CONTAINER_OF(errand, replica, errand);
    sl_ov_stage *stage = self->stage;
    sl_batch *batch = self->batch;
    sl_code code = stage->program ? SL_OK
                                  : sl_program_create(stage->graph, &stage->stage->span,
                                                      &stage->program, &batch->status);
    sl_frame *frame = code == SL_OK ? sl_frame_create(stage->program, self->limit_bytes) : NULL;
    if (code == SL_OK)
        code = frame ? sl_frame_run(frame, batch->in, batch->out, 1, NULL, &batch->status)
                     : sl_no_memory(&batch->status);
    sl_frame_destroy(frame);
    complete(self, code);
}

static bool has_work(const replica *self) {
    SL_EACH (result, self->stage->results) {
        if (sl_tensor_count(sl_ov_tensor(&self->exact, *result)) > 0) return true;
    }
    return false;
}

static sl_code find_shapes(replica *self, sl_status *st) {
    for (size_t i = 0; i < self->stage->stage->span.inputs.count; i++)
        SL_TRY(sl_ov_pass_take(&self->exact, i, &self->batch->in[i], st));
    return sl_ov_pass_run(&self->exact, self->limit_bytes, st);
}

static void send_to_device(replica *self) {
    sl_ov_stage *stage = self->stage;
    if (stage->device->static_shapes &&
        sl_ov_pad(&self->padded, self->batch->in, self->limit_bytes))
        self->pass = &self->padded;
    sl_ov_model_key(stage, self->pass, self->key);
    self->model = sl_ov_model_find(stage, self->key);
    if (!self->model) {
        sl_errands_post(&stage->device->compiler, &self->errand, compile_and_start);
        return;
    }
    const sl_code code = start(self, &self->batch->status);
    if (code != SL_OK) complete(self, code);
}

void sl_ov_submit(void *context, sl_batch *batch) {
    replica *self = context;
    self->batch = batch;
    self->pass = &self->exact;
    self->model = NULL;
    self->request = NULL;
    for (size_t i = 0; i < self->stage->stage->span.outputs.count; i++)
        batch->out[i] = (sl_tensor){0};
    sl_code code = find_shapes(self, &batch->status);
    if (code != SL_OK || !has_work(self)) {
        if (code == SL_OK) code = allocate_results(self, &batch->status);
        complete(self, code == SL_OK ? hand_over(self) : code);
    } else if (self->exact.has_empty) {
        sl_errands_post(&self->stage->device->compiler, &self->errand, run_with_empty_values);
    } else {
        send_to_device(self);
    }
}
