#include <uv.h>

#include "engine/alloc.h"
#include "io/bench/target.h"

enum { DESCRIBE_TIMEOUT_S = 10 };

typedef struct {
    sl_bench_target target;
    sl_rpc_client *client;
    const char *address, *pipeline;
    const char **names; /* of the inputs */
    uv_timer_t patience;
} remote;

static void on_described(void *context, const sl_rpc_pipeline pipelines[], size_t count) {
    remote *self = context;
    sl_bench_adopt(&self->target, &self->names, pipelines, count, self->pipeline, self->address,
                   &self->target.failure);
    uv_stop(self->target.loop);
}

static void on_replied(void *context, uint32_t tag, const sl_status *st) {
    const remote *self = context;
    if (self->target.replied) self->target.replied(self->target.context, tag, st);
}

static void on_failed(void *context, const sl_status *st) {
    remote *self = context;
    self->target.failure = *st;
    uv_stop(self->target.loop);
}

static void on_impatient(uv_timer_t *timer) {
    remote *self = SL_CONTAINER_OF(timer, remote, patience);
    sl_status_set(&self->target.failure, SL_IO, "%s did not answer within %d s", self->address,
                  DESCRIBE_TIMEOUT_S);
    uv_stop(timer->loop);
}

static sl_code send_request(sl_bench_target *target, const sl_tensor inputs[],
                            const sl_rpc_options *options, uint32_t tag, sl_status *st) {
    remote *self = SL_CONTAINER_OF(target, remote, target);
    return sl_rpc_client_infer(self->client, self->pipeline, self->names, inputs,
                               target->input_count, options, tag, st);
}

static void on_closed(uv_handle_t *timer) { sl_free(SL_CONTAINER_OF(timer, remote, patience)); }

static void destroy(sl_bench_target *target) {
    remote *self = SL_CONTAINER_OF(target, remote, target);
    sl_rpc_client_close(self->client);
    sl_free(target->inputs);
    sl_free((void *)self->names);
    uv_close((uv_handle_t *)&self->patience, on_closed);
}

static sl_code describe(remote *self, const char *token, sl_status *st) {
    sl_bench_target *target = &self->target;
    sl_rpc_client_events events = {self, on_described, on_replied, on_failed};
    SL_TRY(sl_rpc_client_connect(target->loop, self->address, &events, &self->client, st));
    if (token[0]) SL_TRY(sl_rpc_client_authenticate(self->client, token, st));
    SL_TRY(sl_rpc_client_describe(self->client, st));
    uv_update_time(target->loop);
    uv_timer_start(&self->patience, on_impatient, DESCRIBE_TIMEOUT_S * UINT64_C(1000), 0);
    while (!target->inputs && target->failure.code == SL_OK) uv_run(target->loop, UV_RUN_ONCE);
    uv_timer_stop(&self->patience);
    *st = target->failure;
    if (st->code == SL_UNAUTHENTICATED && !token[0])
        return sl_fail(st, SL_UNAUTHENTICATED,
                       "%s needs a token; set SLUICE_TOKEN or give --token-file", self->address);
    return st->code;
}

sl_code sl_bench_target_remote(struct uv_loop_s *loop, const char *address, const char *token,
                               const char *pipeline, sl_bench_target **out_target, sl_status *st) {
    remote *self = sl_alloc(sizeof *self);
    if (!self) return sl_no_memory(st);
    *self = (remote){.target = {.loop = loop, .send = send_request, .destroy = destroy},
                     .address = address,
                     .pipeline = pipeline};
    uv_timer_init(loop, &self->patience);
    sl_code code = describe(self, token, st);
    if (code == SL_OK)
        *out_target = &self->target;
    else
        destroy(&self->target);
    return code;
}
