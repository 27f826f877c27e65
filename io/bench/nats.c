/* A pipeline behind NATS as a benchmark's target. */
#include <inttypes.h>
#include <stdlib.h>
#include <uv.h>

#include "engine/alloc.h"
#include "engine/map.h"
#include "io/bench/target.h"
#include "io/nats/names.h"
#include "io/rpc/catalog.h"
#include "io/rpc/encode.h"
#include "io/rpc/object.h"
#include "io/rpc/scan.h"

/* Each kind of worker describes itself, so the first answer need not be the last. */
enum { FIRST_ANSWER_MS = 10000, NEXT_ANSWER_MS = 200 };

static const sl_message_limits no_limits = {INT64_MAX, INT64_MAX, SL_MAX_NESTING};

/* After a reset it begins anew, under another key. */
typedef struct {
    uint64_t beginning, sequence;
} stream;

typedef struct {
    sl_bench_target target;
    sl_nats_link *link;
    sl_text address, inbox;
    sl_nats_listener descriptions, replies;
    sl_nats_listener *listeners[2];
    uv_timer_t patience;
    bool asked, heard_all;

    sl_region region;
    SL_ARRAY(sl_rpc_pipeline) pipelines;
    const char *wanted, *pipeline, **names;
    int partitions;
    sl_map streams; /* by the generator's key */
} cluster;

static sl_code unpack(const sl_nats_message *message, msgpack_object *out_map,
                      msgpack_zone *out_zone, sl_status *st) {
    const sl_string payload = message->letter.payload;
    if (sl_nats_status_of(message) == SL_NATS_NOBODY_LISTENS)
        return sl_fail(st, SL_UNAVAILABLE, "no worker listens; start `sluice serve` with --nats");
    if (sl_scan_whole(payload.data, payload.size, &no_limits, st) != SL_OK)
        return sl_fail(st, SL_IO, "the reply is not Sluice's");
    return sl_unpack(payload, out_map, 1, out_zone, st);
}

static void on_impatient(uv_timer_t *timer) {
    SL_CONTAINER_OF(timer, cluster, patience)->heard_all = true;
    uv_stop(timer->loop);
}

static sl_code learn(cluster *self, const msgpack_object *catalog, sl_status *st) {
    sl_rpc_pipeline *served;
    size_t count;
    double partitions = 0;
    SL_TRY(sl_catalog_read(catalog, &self->region, &served, &count, st));
    const msgpack_object *stated = sl_object_get(catalog, "partitions");
    if (stated) sl_object_real(stated, &partitions);
    for (size_t i = 0; i < count; i++) {
        bool known = false;
        SL_EACH (other, self->pipelines) known |= strcmp(other->name, served[i].name) == 0;
        if (!known && !sl_array_push(&self->pipelines, served[i])) return sl_no_memory(st);
        if (partitions >= 1 && partitions <= INT32_MAX &&
            (!*self->wanted || strcmp(self->wanted, served[i].name) == 0))
            self->partitions = (int)partitions;
    }
    uv_timer_start(&self->patience, on_impatient, NEXT_ANSWER_MS, 0);
    return SL_OK;
}

static void on_description(sl_nats_listener *listener, sl_nats_message *message) {
    cluster *self = SL_CONTAINER_OF(listener, cluster, descriptions);
    msgpack_object catalog;
    msgpack_zone zone;
    sl_status *failure = &self->target.failure;
    if (!self->heard_all && unpack(message, &catalog, &zone, failure) == SL_OK) {
        learn(self, &catalog, failure);
        msgpack_zone_destroy(&zone);
    }
    sl_free(message);
}

static void begin_anew(cluster *self, const char *name) {
    char *key;
    const uint64_t beginning = strtoull(name, &key, 10);
    stream *s = *key ? sl_map_get(&self->streams, key + 1, strlen(key + 1)) : NULL;
    if (s && s->beginning == beginning) *s = (stream){beginning + 1};
}

/* The subject ends in TAG, or for a stream in TAG-BEGINNING-KEY. */
static void on_reply(sl_nats_listener *listener, sl_nats_message *message) {
    cluster *self = SL_CONTAINER_OF(listener, cluster, replies);
    const sl_bench_target *target = &self->target;
    char *rest;
    const uint32_t tag = (uint32_t)strtoul(strrchr(message->letter.subject, '.') + 1, &rest, 10);
    msgpack_object reply;
    msgpack_zone zone;
    sl_status st = {SL_OK};
    if (unpack(message, &reply, &zone, &st) == SL_OK) {
        if (!sl_object_get(&reply, "outputs")) sl_read_error(sl_object_get(&reply, "error"), &st);
        msgpack_zone_destroy(&zone);
    }
    if (st.code == SL_STREAM_RESET && *rest) begin_anew(self, rest + 1);
    sl_free(message);
    if (target->replied) target->replied(target->context, tag, &st);
}

/* What was on its way is lost with a connection, and would spoil the figures. */
static void on_change(void *context) {
    cluster *self = context;
    const sl_nats_state state = sl_nats_link_state(self->link);
    sl_status *failure = &self->target.failure;
    if (state.failure.code != SL_OK) *failure = state.failure;
    if (self->asked && (!state.connected || state.connections > 1))
        sl_status_set(failure, SL_IO, "lost NATS at %s", self->address.text);
    if (failure->code != SL_OK) uv_stop(self->target.loop);
    if (self->asked || !state.connected) return;
    self->asked = true;
    const sl_nats_letter letter = {SL_NATS_DESCRIBE, self->descriptions.subject.text};
    sl_nats_link_send(self->link, sl_nats_message_create(&letter, (sl_string){0}));
}

/* NULL without memory. */
static stream *stream_of(cluster *self, sl_string key) {
    stream *s = sl_map_get(&self->streams, key.data, key.size);
    if (s) return s;
    const void *kept = sl_region_copy(&self->region, key.data, key.size);
    s = sl_region_alloc(&self->region, 1, sizeof *s);
    return kept && s && sl_map_put(&self->streams, kept, key.size, s) ? s : NULL;
}

static sl_code post(cluster *self, sl_nats_letter letter, const sl_tensor inputs[], sl_status *st) {
    sl_packing packing;
    msgpack_packer *packer = sl_packing_begin(&packing);
    sl_pack_inputs(packer, self->names, inputs, self->target.input_count);
    letter.payload = (sl_string){packing.bytes.items, packing.bytes.count};
    sl_code code = packing.failed ? sl_no_memory(st)
                                  : sl_nats_check_size(self->link, "request",
                                                       sl_nats_letter_bytes(&letter), st);
    if (code == SL_OK)
        sl_nats_link_send(self->link, sl_nats_message_create(&letter, (sl_string){0}));
    sl_bytes_clear(&packing.bytes);
    return code;
}

/* All clients share the keys of streams, so ours begin with the inbox's name. */
static sl_code send_request(sl_bench_target *target, const sl_tensor inputs[],
                            const sl_rpc_options *options, uint32_t tag, sl_status *st) {
    cluster *self = SL_CONTAINER_OF(target, cluster, target);
    sl_text subject = {""}, reply = self->inbox, timeout = {""}, key = self->inbox, number = {""};
    sl_nats_header headers[3];
    size_t count = 0;
    sl_text_append(&reply, ".%" PRIu32, tag);
    if (options->timeout_ns > 0) {
        sl_text_append(&timeout, "%.3f", (double)options->timeout_ns / 1e6);
        headers[count++] = (sl_nats_header){"timeout_ms", timeout.text};
    }
    if (options->stream.size > 0) {
        stream *s = stream_of(self, options->stream);
        if (!s) return sl_no_memory(st);
        sl_text name = {""};
        sl_text_append(&name, "-%" PRIu64 "-%.*s", s->beginning, (int)options->stream.size,
                       options->stream.data);
        sl_text_append(&reply, "%s", name.text);
        sl_text_append(&key, "%s", name.text);
        sl_text_append(&number, "%" PRIu64, s->sequence++);
        headers[count++] = (sl_nats_header){"stream", key.text};
        headers[count++] = (sl_nats_header){"sequence", number.text};
    }
    if (options->stream.size > 0 && self->partitions > 0)
        sl_text_append(
            &subject, SL_NATS_STREAM,
            sl_nats_partition_of((sl_string){key.text, strlen(key.text)}, self->partitions),
            self->pipeline);
    else
        sl_text_append(&subject, SL_NATS_INFER, self->pipeline);
    return post(self, (sl_nats_letter){subject.text, reply.text, headers, count}, inputs, st);
}

static void on_closed(uv_handle_t *timer) { sl_free(SL_CONTAINER_OF(timer, cluster, patience)); }

static void destroy(sl_bench_target *target) {
    cluster *self = SL_CONTAINER_OF(target, cluster, target);
    sl_nats_link_close(self->link);
    sl_free(target->inputs);
    sl_free((void *)self->names);
    sl_free(self->pipelines.items);
    sl_map_deinit(&self->streams);
    sl_region_deinit(&self->region);
    uv_close((uv_handle_t *)&self->patience, on_closed);
}

static sl_code describe(cluster *self, const sl_nats_access *access, sl_status *st) {
    sl_bench_target *target = &self->target;
    const sl_nats_link_settings settings = {
        target->loop, *access, self->listeners, 2, .impatient = true, on_change, self};
    SL_TRY(sl_nats_link_open(&settings, &self->link, st));
    uv_update_time(target->loop);
    uv_timer_start(&self->patience, on_impatient, FIRST_ANSWER_MS, 0);
    while (!self->heard_all && target->failure.code == SL_OK) uv_run(target->loop, UV_RUN_ONCE);
    uv_timer_stop(&self->patience);
    *st = target->failure;
    SL_TRY(st->code);
    if (self->pipelines.count == 0)
        return sl_fail(st, SL_IO, "no worker at %s has answered", self->address.text);
    self->pipeline = *self->wanted ? self->wanted : self->pipelines.items->name;
    return sl_bench_adopt(target, &self->names, self->pipelines.items, self->pipelines.count,
                          self->wanted, self->address.text, st);
}

sl_code sl_bench_target_nats(struct uv_loop_s *loop, const sl_nats_access *access,
                             const char *pipeline, sl_bench_target **out_target, sl_status *st) {
    cluster *self = sl_alloc(sizeof *self);
    if (!self) return sl_no_memory(st);
    *self = (cluster){.target = {.loop = loop, .send = send_request, .destroy = destroy},
                      .address = sl_nats_url_text(access->url),
                      .inbox = sl_nats_inbox(),
                      .descriptions = {sl_nats_inbox(), .take = on_description},
                      .replies.take = on_reply,
                      .listeners = {&self->descriptions, &self->replies},
                      .wanted = pipeline};
    sl_text_append(&self->replies.subject, "%s.*", self->inbox.text);
    uv_timer_init(loop, &self->patience);
    sl_code code = describe(self, access, st);
    if (code == SL_OK)
        *out_target = &self->target;
    else
        destroy(&self->target);
    return code;
}
