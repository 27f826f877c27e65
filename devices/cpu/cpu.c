/* The CPU: a stage is a program of the sequential executor, and a replica is a frame of it. */
#include "devices/devices.h"

static sl_code build(const sl_device *device, sl_graph *graph, const sl_stage *stage,
                     void **out_built, sl_status *st) {
    (void)device;
    sl_program *program;
    SL_TRY(sl_program_create_consuming(graph, &stage->span, &program, st));
    *out_built = program;
    return SL_OK;
}

static void destroy(void *built) { sl_program_destroy(built); }

static void each_weight(const void *built, sl_buffer_visitor *visit, void *context) {
    sl_program_each_weight(built, visit, context);
}

static int64_t arena_bytes(const void *built, sl_symbol_lookup *lookup, void *context) {
    return sl_program_arena_bytes(built, lookup, context);
}

static void *replica_create(const void *built, int64_t limit_bytes) {
    return sl_frame_create(built, limit_bytes);
}

static void replica_destroy(void *replica) { sl_frame_destroy(replica); }

static void submit(void *replica, sl_batch *batch) {
    sl_frame_set_carry(replica, batch->carry);
    sl_frame_set_stopwatch(replica, batch->stopwatch);
    batch->status.code =
        sl_frame_run(replica, batch->in, batch->out, batch->threads, &batch->tally, &batch->status);
    batch->complete(batch);
}

const sl_device sl_device_cpu = {
    .name = "cpu",
    .build = build,
    .destroy = destroy,
    .each_weight = each_weight,
    .arena_bytes = arena_bytes,
    .replica_create = replica_create,
    .replica_destroy = replica_destroy,
    .submit = submit,
};
