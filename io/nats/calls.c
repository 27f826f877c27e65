/* From a message's payload to a submitted request. */
#include "engine/alloc.h"
#include "io/nats/inside.h"
#include "io/rpc/decode.h"
#include "io/rpc/object.h"

enum {
    SMALL_BYTES = 16 << 10, /* parsing these costs less than handing them to a worker */
    CALL_BYTES = 1 << 10,   /* about what a request takes beside its inputs */
};

static void weigh(sl_nats_call *call) {
    int64_t bytes = CALL_BYTES + call->message->bytes;
    for (size_t i = 0; i < call->request->plan->graph->inputs.count; i++)
        if (call->request->inputs[i].buffer)
            bytes += (int64_t)call->request->inputs[i].buffer->bytes;
    *call->held_bytes += bytes - call->bytes;
    call->bytes = bytes;
}

bool sl_nats_call_begin(sl_nats_call *call, sl_plan *plan) {
    if (!(call->request = sl_request_create(plan))) return false;
    call->request->owner = call;
    if (call->message->garbled)
        sl_status_set(&call->request->refusal, SL_INVALID_INPUT,
                      "the headers are malformed, or more than %d", SL_NATS_MOST_HEADERS);
    weigh(call);
    return true;
}

static sl_code decode(const sl_nats_call *call, sl_status *st) {
    const sl_message_limits *limits = &call->server->settings.message;
    const sl_string payload = call->message->letter.payload;
    SL_TRY(sl_scan_whole(payload.data, payload.size, limits, st));
    msgpack_object inputs;
    msgpack_zone zone;
    SL_TRY(sl_unpack(payload, &inputs, 1, &zone, st));
    sl_code code = sl_decode_inputs(&inputs, limits, call->request, st);
    msgpack_zone_destroy(&zone);
    return code;
}

static void parse(sl_job *job) {
    const sl_nats_call *call = SL_CONTAINER_OF(job, sl_nats_call, parse);
    sl_status st;
    if (decode(call, &st) != SL_OK) call->request->refusal = st;
}

static void on_parsed(sl_job *job) {
    sl_nats_call *call = SL_CONTAINER_OF(job, sl_nats_call, parse);
    sl_nats_server *server = call->server;
    call->parsed = true;
    weigh(call);
    while ((call = TAILQ_FIRST(&server->arriving)) && call->parsed) {
        TAILQ_REMOVE(&server->arriving, call, link);
        server->service->submit(server->service, call->request);
    }
}

void sl_nats_call_submit(sl_nats_call *call) {
    sl_service *service = call->server->service;
    if (call->request->refusal.code != SL_OK) {
        service->submit(service, call->request);
        return;
    }
    TAILQ_INSERT_TAIL(&call->server->arriving, call, link);
    call->parse = (sl_job){parse, on_parsed};
    if (call->message->letter.payload.size > SMALL_BYTES) {
        service->offload(service, &call->parse);
        return;
    }
    parse(&call->parse);
    on_parsed(&call->parse);
}

void sl_nats_call_end(sl_nats_call *call) {
    *call->held_bytes -= call->bytes;
    sl_free(call->message);
}
