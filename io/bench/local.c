#include <string.h>

#include "engine/alloc.h"
#include "io/bench/target.h"

typedef struct {
    sl_bench_target target;
    sl_service *service;
    sl_plan *plan;
} local;

static void on_reply(sl_request *request, const sl_status *st) {
    const sl_bench_target *target = request->owner;
    if (target->replied) target->replied(target->context, (uint32_t)request->tag, st);
}

static sl_code send_request(sl_bench_target *target, const sl_tensor inputs[],
                            const sl_rpc_options *options, uint32_t tag, sl_status *st) {
    local *self = SL_CONTAINER_OF(target, local, target);
    sl_request *request = sl_request_create(self->plan);
    if (!request) return sl_no_memory(st);
    for (size_t i = 0; i < target->input_count; i++)
        request->inputs[i] = sl_tensor_share(&inputs[i]);
    request->timeout_ns = options->timeout_ns;
    request->stream = options->stream;
    request->ends = options->ends;
    request->reply = on_reply;
    request->owner = target;
    request->tag = tag;
    self->service->submit(self->service, request);
    return SL_OK;
}

static void destroy(sl_bench_target *target) {
    sl_free(target->inputs);
    sl_free(SL_CONTAINER_OF(target, local, target));
}

sl_code sl_bench_target_local(sl_service *service, const char *pipeline,
                              sl_bench_target **out_target, sl_status *st) {
    sl_plan *plan;
    SL_TRY(sl_service_find(service, (sl_string){pipeline, strlen(pipeline)}, &plan, st));
    local *self = sl_alloc(sizeof *self);
    if (!self) return sl_no_memory(st);
    *self = (local){.service = service, .plan = plan};
    self->target = (sl_bench_target){.loop = service->loop,
                                     .inputs = sl_input_types(plan->graph),
                                     .input_count = plan->graph->inputs.count,
                                     .send = send_request,
                                     .destroy = destroy};
    if (!self->target.inputs) {
        destroy(&self->target);
        return sl_no_memory(st);
    }
    *out_target = &self->target;
    return SL_OK;
}
