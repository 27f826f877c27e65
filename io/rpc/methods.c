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
    msgpack_pack_map(packer, 3);
    sl_pack_pipelines(packer, server->service, pack_counters);
    sl_pack_text(packer, "connections");
    pack_figures(packer, connections, SL_COUNT_OF(connections));
    sl_pack_text(packer, "buffers");
    pack_figures(packer, buffers, SL_COUNT_OF(buffers));
}

static void pack_description(msgpack_packer *packer, const sl_rpc_server *server) {
    sl_catalog_pack(packer, server->service);
}

static const struct {
    const char *name;
    void (*pack)(msgpack_packer *packer, const sl_rpc_server *server);
} methods[] = {
    {"describe", pack_description},
    {"stats", pack_stats},
};

sl_code sl_rpc_answer(sl_rpc_server *server, sl_string method, uint64_t parameter_count,
                      sl_buffer **out_result, sl_status *st) {
    sl_text known = {"infer"};
    for (size_t i = 0; i < SL_COUNT_OF(methods); i++) {
        sl_text_append(&known, ", %s", methods[i].name);
        if (!sl_string_is(method, methods[i].name)) continue;
        if (parameter_count > 0)
            return sl_fail(st, SL_INVALID_INPUT, "expected no parameters for '%s'",
                           methods[i].name);
        sl_packing packing;
        methods[i].pack(sl_packing_begin(&packing), server);
        *out_result = sl_packing_end(&packing);
        return *out_result ? SL_OK : sl_no_memory(st);
    }
    return sl_fail(st, SL_NOT_FOUND, "there is no method %s; the methods are %s",
                   sl_quoted(method).text, known.text);
}
