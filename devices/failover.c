#include "devices/failover.h"

#include <pthread.h>

#include "engine/alloc.h"
#include "engine/log.h"

typedef struct {
    const sl_device *device;
    void *built;
    const sl_graph *graph;
    const sl_stage *stage;
    atomic_int faults_in_a_row;
    atomic_bool replaced;
    /* The stand-in is prepared when it is needed, since it packs the weights once more. */
    pthread_mutex_t preparing;
    sl_program *program;
} guarded_stage;

typedef struct {
    guarded_stage *stage;
    void *on_device;
    sl_frame *on_host;
    int64_t limit_bytes;
    sl_batch inner, *outer;
} guarded_replica;

static sl_code build(const sl_device *device, sl_graph *graph, const sl_stage *stage,
                     void **out_built, sl_status *st) {
    guarded_stage *self = sl_calloc(1, sizeof *self);
    if (!self) return sl_no_memory(st);
    self->device = SL_CONTAINER_OF(device, const sl_guarded_device, device)->guarded;
    self->graph = graph;
    self->stage = stage;
    if (self->device->build(self->device, graph, stage, &self->built, st) != SL_OK) {
        sl_free(self);
        return sl_context(st, "stage '%s' on %s", stage->name, device->name);
    }
    pthread_mutex_init(&self->preparing, NULL);
    *out_built = self;
    return SL_OK;
}

static void destroy(void *built) {
    guarded_stage *self = built;
    self->device->destroy(self->built);
    sl_program_destroy(self->program);
    pthread_mutex_destroy(&self->preparing);
    sl_free(self);
}

static int64_t arena_bytes(const void *built, sl_symbol_lookup *lookup, void *context) {
    const guarded_stage *self = built;
    return self->device->arena_bytes(self->built, lookup, context);
}

static bool replaced(const void *built) {
    const guarded_stage *self = built;
    return atomic_load(&self->replaced);
}

static void *replica_create(const void *built, int64_t limit_bytes) {
    guarded_replica *replica = sl_calloc(1, sizeof *replica);
    if (!replica) return NULL;
    replica->stage = (guarded_stage *)built;
    replica->limit_bytes = limit_bytes;
    replica->on_device = replica->stage->device->replica_create(replica->stage->built, limit_bytes);
    if (replica->on_device) return replica;
    sl_free(replica);
    return NULL;
}

static void replica_destroy(void *context) {
    guarded_replica *replica = context;
    replica->stage->device->replica_destroy(replica->on_device);
    sl_frame_destroy(replica->on_host);
    sl_free(replica);
}

static void note_fault(guarded_stage *self, sl_status *st) {
    sl_context(st, "device %s failed", self->device->name);
    const int in_a_row = atomic_fetch_add(&self->faults_in_a_row, 1) + 1;
    sl_log(SL_LOG_WARNING, "pipeline '%s', stage '%s': %s", self->graph->name, self->stage->name,
           st->text);
    if (in_a_row < SL_FAULTS_BEFORE_FAILOVER || atomic_exchange(&self->replaced, true)) return;
    sl_log(
        SL_LOG_WARNING,
        "pipeline '%s', stage '%s': %s has failed %d batches in a row; the stage runs on the CPU "
        "until a reload",
        self->graph->name, self->stage->name, self->device->name, in_a_row);
}

static void complete(sl_batch *inner) {
    guarded_replica *replica = SL_CONTAINER_OF(inner, guarded_replica, inner);
    if (inner->status.code == SL_UNAVAILABLE) note_fault(replica->stage, &inner->status);
    if (inner->status.code == SL_OK) atomic_store(&replica->stage->faults_in_a_row, 0);
    sl_batch *outer = replica->outer;
    outer->tally = inner->tally;
    outer->status = inner->status;
    outer->complete(outer);
}

static sl_code run_on_host(guarded_replica *replica, sl_batch *batch) {
    guarded_stage *self = replica->stage;
    if (!replica->on_host) {
        pthread_mutex_lock(&self->preparing);
        sl_code code = self->program ? SL_OK
                                     : sl_program_create(self->graph, &self->stage->span,
                                                         &self->program, &batch->status);
        pthread_mutex_unlock(&self->preparing);
        SL_TRY(code);
        replica->on_host = sl_frame_create(self->program, replica->limit_bytes);
        if (!replica->on_host) return sl_no_memory(&batch->status);
    }
    sl_frame_set_stopwatch(replica->on_host, batch->stopwatch);
    return sl_frame_run(replica->on_host, batch->in, batch->out, batch->threads, &batch->tally,
                        &batch->status);
}

static void submit(void *context, sl_batch *batch) {
    guarded_replica *replica = context;
    if (atomic_load(&replica->stage->replaced)) {
        batch->status.code = run_on_host(replica, batch);
        batch->complete(batch);
        return;
    }
    replica->outer = batch;
    replica->inner = *batch;
    replica->inner.complete = complete;
    replica->stage->device->submit(replica->on_device, &replica->inner);
}

void sl_guarded_device_init(sl_guarded_device *self, const sl_device *guarded,
                            const sl_device *host) {
    self->guarded = guarded;
    self->device = *guarded;
    self->device.host = host;
    self->device.build = build;
    self->device.destroy = destroy;
    self->device.each_weight = NULL;
    self->device.arena_bytes = arena_bytes;
    self->device.replaced = replaced;
    self->device.replica_create = replica_create;
    self->device.replica_destroy = replica_destroy;
    self->device.submit = submit;
}
