/* Live requests, each from its headers to its reply; and descriptions. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "engine/alloc.h"
#include "io/nats/inside.h"
#include "io/nats/names.h"
#include "io/rpc/catalog.h"
#include "io/rpc/decode.h"
#include "io/rpc/encode.h"
#include "io/rpc/object.h"

enum { MOST_OUTPUTS = 256 };

/* MessagePack for a map of one entry, up to its value. */
static const sl_string outputs_key = {"\x81\xa7outputs", 9}, error_key = {"\x81\xa5"
                                                                          "error",
                                                                          7};

/* Without a body, memory has run out. */
static void reply(sl_nats_server *server, const sl_nats_message *to, sl_string key,
                  const sl_buffer *body) {
    if (!to->letter.reply) return;
    sl_nats_letter letter = {to->letter.reply};
    if (body) letter.payload = (sl_string){body->data, body->bytes};
    sl_nats_link_send(server->link, body ? sl_nats_message_create(&letter, key) : NULL);
}

static void reply_error(sl_nats_server *server, const sl_nats_message *to, const sl_status *st) {
    sl_buffer *error = sl_encode_error(st);
    reply(server, to, error_key, error);
    sl_buffer_release(error);
}

static void on_reply(sl_request *request, const sl_status *outcome) {
    sl_nats_call *call = request->owner;
    sl_nats_server *server = call->server;
    sl_service *service = server->service;
    sl_status st = *outcome;
    if (st.code == SL_OK && service->observe) service->observe(service->observer, request);
    if (st.code == SL_OK)
        server->counts.too_large +=
            sl_nats_check_size(server->link, "reply",
                               (int64_t)(outputs_key.size + request->encoded->bytes), &st) != SL_OK;
    if (st.code == SL_STREAM_RESET)
        sl_status_set(&st, SL_STREAM_RESET,
                      "the stream has lost a message, its worker or its state, so this message was "
                      "not run; begin it anew with the sequence 0");
    if (st.code == SL_OK)
        reply(server, call->message, outputs_key, request->encoded);
    else
        reply_error(server, call->message, &st);
    sl_nats_call_end(call);
    sl_free(call);
    server->open_requests--;
}

static msgpack_object text_object(const char *text, size_t size) {
    return (msgpack_object){MSGPACK_OBJECT_STR, .via.str = {(uint32_t)size, text}};
}

/* What the text spells, or else the text itself, which the decoder then refuses. */
static msgpack_object scalar_object(const char *text) {
    if (strcmp(text, "true") == 0 || strcmp(text, "false") == 0)
        return (msgpack_object){MSGPACK_OBJECT_BOOLEAN, .via.boolean = *text == 't'};
    char *end;
    const double number = strtod(text, &end);
    if (*text && !*end) return (msgpack_object){MSGPACK_OBJECT_FLOAT64, .via.f64 = number};
    return text_object(text, strlen(text));
}

/* The socket protocol's options. `outputs` has commas between its names. */
static sl_code read_options(const sl_nats_message *message, sl_request *request, sl_status *st) {
    static const char *const keys[] = {"stream", "timeout_ms", "end"};
    msgpack_object_kv entries[SL_COUNT_OF(keys) + 1];
    msgpack_object names[MOST_OUTPUTS];
    uint32_t count = 0, name_count = 0;
    for (size_t i = 0; i < SL_COUNT_OF(keys); i++) {
        const char *text = sl_nats_header_of(message, keys[i]);
        if (text)
            entries[count++] =
                (msgpack_object_kv){text_object(keys[i], strlen(keys[i])),
                                    i == 0 ? text_object(text, strlen(text)) : scalar_object(text)};
    }
    for (const char *list = sl_nats_header_of(message, "outputs"); list; list = strchr(list, ',')) {
        if (name_count == MOST_OUTPUTS)
            return sl_fail(st, SL_TOO_LARGE, "option 'outputs': over %d names", MOST_OUTPUTS);
        list += strspn(list, ", ");
        names[name_count++] = text_object(list, strcspn(list, ","));
    }
    if (name_count)
        entries[count++] = (msgpack_object_kv){
            text_object("outputs", 7), {MSGPACK_OBJECT_ARRAY, .via.array = {name_count, names}}};
    const msgpack_object options = {MSGPACK_OBJECT_MAP, .via.map = {count, entries}};
    SL_TRY(sl_decode_stream(&options, &(sl_stream_key){0}, &request->ends, st));
    return sl_decode_options(&options, request, st);
}

/* A stream with state must stay on one worker, and show that none of its messages is missing. */
static sl_code join_stream(const sl_nats_door *door, const sl_nats_message *message, sl_string key,
                           sl_request *request, sl_status *st) {
    const sl_nats_settings *settings = &door->server->settings;
    const char *name = request->plan->graph->name, *number = sl_nats_header_of(message, "sequence");
    if (settings->partitions == 0)
        return sl_fail(
            st, SL_INVALID_INPUT,
            "'%s' keeps state for each stream, which NATS would spread over its workers; "
            "start each with --nats-partition K/N",
            name);
    const int partition = sl_nats_partition_of(key, settings->partitions);
    if (!door->partitioned || partition != settings->partition)
        return sl_fail(st, SL_INVALID_INPUT,
                       "'%s' keeps state for each stream, and this one belongs to " SL_NATS_STREAM,
                       name, partition, name);
    const size_t digits = number ? strspn(number, "0123456789") : 0;
    if (digits == 0 || digits > 18 || number[digits])
        return sl_fail(st, SL_INVALID_INPUT,
                       "a stream's messages need the header 'sequence', which counts them from 0");
    request->stream = key;
    request->number = strtoull(number, NULL, 10) + 1;
    request->begins = request->number == 1;
    return SL_OK;
}

/* NATS cannot be asked to wait, so what has no room is refused. */
static sl_code examine(const sl_nats_door *door, const sl_nats_message *message, sl_string key,
                       sl_request *request, sl_status *st) {
    const sl_nats_server *server = door->server;
    if (key.size && key.size <= SL_MAX_STREAM_KEY && request->plan->ordered_stages > 0)
        SL_TRY(join_stream(door, message, key, request, st));
    SL_TRY(read_options(message, request, st));
    if (server->open_requests == 0 ||
        server->request_bytes + server->state.unsent_bytes <= server->settings.share_bytes)
        return SL_OK;
    return sl_fail(st, SL_OVERLOADED,
                   "this worker holds %s of requests from NATS, which is its --connection-memory",
                   sl_size_text(server->settings.share_bytes).text);
}

static void on_request(sl_nats_listener *listener, sl_nats_message *message) {
    const sl_nats_door *door = SL_CONTAINER_OF(listener, sl_nats_door, listener);
    sl_nats_server *server = door->server;
    sl_service *service = server->service;
    const char *text = sl_nats_header_of(message, "stream");
    const sl_string key = {text, text ? strlen(text) : 0};
    sl_plan *plan = service->plan(service, door->pipeline);
    sl_status st;
    sl_service_route(service, &server->client,
                     (sl_string){plan->graph->name, strlen(plan->graph->name)}, key, &plan, &st);
    server->counts.requests++;
    sl_nats_call *call = sl_alloc(sizeof *call);
    if (call) *call = (sl_nats_call){server, message, &server->request_bytes};
    if (!call || !sl_nats_call_begin(call, plan)) {
        (void)sl_no_memory(&st);
        reply_error(server, message, &st);
        sl_free(message);
        sl_free(call);
        return;
    }
    sl_request *request = call->request;
    request->client = &server->client;
    request->encode = sl_encode_outputs;
    request->reply = on_reply;
    if (examine(door, message, key, request, &st) != SL_OK) request->refusal = st;
    server->open_requests++;
    sl_nats_call_submit(call);
}

static void on_describe(sl_nats_listener *listener, sl_nats_message *message) {
    sl_nats_server *server = SL_CONTAINER_OF(listener, sl_nats_server, describer);
    sl_packing packing;
    msgpack_packer *packer = sl_packing_begin(&packing);
    sl_catalog_pack(packer, server->service, 1);
    sl_pack_text(packer, "partitions");
    msgpack_pack_int(packer, server->settings.partitions);
    sl_buffer *catalog = sl_packing_end(&packing);
    reply(server, message, (sl_string){0}, catalog);
    sl_buffer_release(catalog);
    sl_free(message);
}

/* A partition has no queue group. If two workers claim it, each then gets whole streams. */
static sl_code open_door(sl_nats_server *server, size_t pipeline, bool partitioned, sl_status *st) {
    const char *name = server->service->plan(server->service, pipeline)->graph->name;
    if (sl_nats_check_subject(name, false, st) != SL_OK)
        return sl_fail(st, SL_INVALID_INPUT, "%s; give the pipeline another name as NAME=TARGET",
                       st->text);
    sl_nats_door *door = sl_region_alloc(&server->region, 1, sizeof *door);
    if (!door) return sl_no_memory(st);
    *door = (sl_nats_door){{.take = on_request}, server, pipeline, partitioned};
    if (partitioned) {
        sl_text_append(&door->listener.subject, SL_NATS_STREAM, server->settings.partition, name);
    } else {
        sl_text_append(&door->listener.subject, SL_NATS_INFER, name);
        door->listener.queue = (sl_text){"sluice"};
    }
    server->listeners.items[server->listeners.count++] = &door->listener;
    return SL_OK;
}

/* Workers with the same pipelines are one group, so a client hears once of each kind of worker. */
sl_code sl_nats_open_doors(sl_nats_server *server, sl_status *st) {
    uint64_t kind = (uint64_t)server->settings.partitions;
    const sl_plan *plan;
    for (size_t i = 0; (plan = server->service->plan(server->service, i)); i++) {
        SL_TRY(open_door(server, i, false, st));
        if (server->settings.partitions) SL_TRY(open_door(server, i, true, st));
        const sl_string name = {plan->graph->name, strlen(plan->graph->name)};
        kind = kind * INT32_MAX + (uint64_t)sl_nats_partition_of(name, INT32_MAX);
    }
    server->describer = (sl_nats_listener){{SL_NATS_DESCRIBE}, .take = on_describe};
    sl_text_append(&server->describer.queue, "sluice-%" PRIx64, kind);
    server->listeners.items[server->listeners.count++] = &server->describer;
    return SL_OK;
}
