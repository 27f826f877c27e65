/* The methods that the loop answers at once. */
#include "io/rpc/catalog.h"
#include "io/rpc/connection.h"
#include "io/rpc/encode.h"
#include "io/rpc/object.h"

typedef struct {
    const char *name;
    uint64_t value;
} figure;

static void pack_figures(msgpack_packer *packer, const figure figures[], size_t count) {
    msgpack_pack_map(packer, count);
    for (size_t i = 0; i < count; i++) {
        sl_pack_text(packer, figures[i].name);
        msgpack_pack_uint64(packer, figures[i].value);
    }
}

static void pack_counters(msgpack_packer *packer, sl_service *service, size_t index) {
    sl_counters counters = service->counters(service, index);
    const figure figures[] = {
        {"accepted", counters.accepted},   {"answered", counters.answered},
        {"failed", counters.failed},       {"dropped", counters.dropped},
        {"in_flight", counters.in_flight}, {"rows", counters.rows},
        {"streams", counters.streams},     {"batches", counters.batches},
        {"tokens", counters.tokens},       {"truncated", counters.truncated},
        {"reloads", counters.reloads},     {"old_plans", counters.old_plans},
    };
    pack_figures(packer, figures, SL_COUNT_OF(figures));
}

static void pack_numbers(msgpack_packer *packer, const char *name, const sl_cores *numbers) {
    sl_pack_text(packer, name);
    msgpack_pack_array(packer, (size_t)sl_cores_count(numbers));
    for (int number = 0; number < SL_MAX_CORES; number++)
        if (sl_cores_has(numbers, number)) msgpack_pack_int(packer, number);
}

static void pack_stage(msgpack_packer *packer, const char *name, sl_stage_load stage) {
    msgpack_pack_map(packer, 7);
    sl_pack_text(packer, "name");
    sl_pack_text(packer, name);
    sl_pack_text(packer, "load");
    msgpack_pack_double(packer, stage.load);
    sl_pack_text(packer, "busy_us");
    msgpack_pack_int64(packer, stage.busy_ns / 1000);
    sl_pack_text(packer, "placed");
    sl_pack_text(packer, stage.placed);
    sl_pack_text(packer, "share");
    msgpack_pack_double(packer, stage.share);
    pack_numbers(packer, "cores", &stage.cores);
    pack_numbers(packer, "numa_nodes", &stage.numa_nodes);
}

static void pack_stages(msgpack_packer *packer, sl_service *service, size_t index) {
    const sl_plan *plan = service->plan(service, index);
    msgpack_pack_array(packer, plan->stages.count);
    for (size_t i = 0; i < plan->stages.count; i++)
        pack_stage(packer, plan->stages.items[i].name, service->stage_load(service, index, i));
}

static void pack_subscribers(msgpack_packer *packer, const sl_rpc_server *server) {
    msgpack_pack_map(packer, server->topic_count);
    for (size_t i = 0; i < server->topic_count; i++) {
        const sl_topic *topic = &server->topics[i];
        const figure figures[] = {
            {"open", topic->subscriber_count},
            {"sent", topic->sent},
            {"lost", topic->lost},
            {"waiting_bytes", (uint64_t)topic->bytes},
        };
        sl_pack_text(packer, server->service->plan(server->service, i)->graph->name);
        pack_figures(packer, figures, SL_COUNT_OF(figures));
    }
}

static void pack_stats(msgpack_packer *packer, const sl_rpc_server *server) {
    const sl_budget *budget = server->budget;
    const figure connections[] = {
        {"open", server->counts.open},
        {"accepted", server->counts.accepted},
        {"refused", server->counts.refused},
        {"timed_out", server->counts.timed_out},
        {"not_protocol", server->counts.not_protocol},
    };
    const figure buffers[] = {
        {"intake_bytes", (uint64_t)budget->intake.used},
        {"answer_bytes", (uint64_t)budget->answers.used},
        {"limit_bytes", (uint64_t)(budget->intake.limit + budget->answers.limit)},
    };
    msgpack_pack_map(packer, 5);
    sl_pack_pipelines(packer, "pipelines", server->service, pack_counters);
    sl_pack_pipelines(packer, "stages", server->service, pack_stages);
    sl_pack_text(packer, "subscribers");
    pack_subscribers(packer, server);
    sl_pack_text(packer, "connections");
    pack_figures(packer, connections, SL_COUNT_OF(connections));
    sl_pack_text(packer, "buffers");
    pack_figures(packer, buffers, SL_COUNT_OF(buffers));
}

static void pack_description(msgpack_packer *packer, const sl_rpc_server *server) {
    sl_catalog_pack(packer, server->service);
}

static sl_code unsubscribe(sl_connection *connection, size_t pipeline, sl_status *st) {
    (void)st;
    sl_rpc_unsubscribe(connection, pipeline);
    return SL_OK;
}

/* It either takes no parameters and reports, or acts on one pipeline and answers with its name. */
typedef struct {
    const char *name;
    void (*report)(msgpack_packer *packer, const sl_rpc_server *server);
    sl_code (*act)(sl_connection *connection, size_t pipeline, sl_status *st);
} method_entry;

static const method_entry methods[] = {
    {"describe", .report = pack_description},
    {"stats", .report = pack_stats},
    {"subscribe", .act = sl_rpc_subscribe},
    {"unsubscribe", .act = unsubscribe},
};

static sl_code report(const method_entry *method, const sl_rpc_server *server,
                      uint64_t parameter_count, sl_packing *result, sl_status *st) {
    if (parameter_count > 0)
        return sl_fail(st, SL_INVALID_INPUT, "expected no parameters for '%s'", method->name);
    method->report(sl_packing_begin(result), server);
    return SL_OK;
}

static sl_code act(const method_entry *method, sl_connection *connection, const char *parameters,
                   uint64_t parameter_count, sl_packing *result, sl_status *st) {
    sl_header name = parameter_count == 1 ? sl_header_read(parameters) : (sl_header){0};
    if (name.kind != SL_HEADER_STRING)
        return sl_fail(st, SL_INVALID_INPUT,
                       "expected the parameters [pipeline] for '%s', with the pipeline's name as a "
                       "string",
                       method->name);
    sl_service *service = connection->server->service;
    sl_plan *plan;
    SL_TRY(sl_service_find(service, (sl_string){parameters + name.size, name.body}, &plan, st));
    size_t pipeline = 0;
    while (service->plan(service, pipeline) != plan) pipeline++;
    SL_TRY(method->act(connection, pipeline, st));
    sl_pack_text(sl_packing_begin(result), plan->graph->name);
    return SL_OK;
}

sl_code sl_rpc_answer(sl_connection *connection, sl_string method, const char *parameters,
                      uint64_t parameter_count, sl_buffer **out_result, sl_status *st) {
    sl_text known = {"infer"};
    for (const method_entry *entry = methods; entry < methods + SL_COUNT_OF(methods); entry++) {
        sl_text_append(&known, ", %s", entry->name);
        if (!sl_string_is(method, entry->name)) continue;
        sl_packing result;
        SL_TRY(entry->act ? act(entry, connection, parameters, parameter_count, &result, st)
                          : report(entry, connection->server, parameter_count, &result, st));
        *out_result = sl_packing_end(&result);
        return *out_result ? SL_OK : sl_no_memory(st);
    }
    return sl_fail(st, SL_NOT_FOUND, "there is no method %s; the methods are %s",
                   sl_quoted(method).text, known.text);
}
