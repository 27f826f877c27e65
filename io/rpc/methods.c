/* The methods that the loop answers at once. */
#include "io/net/from_json.h"
#include "io/rpc/catalog.h"
#include "io/rpc/connection.h"
#include "io/rpc/encode.h"
#include "io/rpc/object.h"

/* Takes `json`, which is NULL if memory ran out. */
static sl_code pack_json(msgpack_packer *packer, json_t *json, sl_status *st) {
    msgpack_zone zone;
    msgpack_object object;
    bool ready = json && msgpack_zone_init(&zone, MSGPACK_ZONE_CHUNK_SIZE);
    sl_code code = ready ? sl_object_from_json(json, &zone, &object, st) : sl_no_memory(st);
    if (code == SL_OK) msgpack_pack_object(packer, object);
    json_decref(json);
    if (ready) msgpack_zone_destroy(&zone);
    return code;
}

static sl_code pack_stats(msgpack_packer *packer, const sl_rpc_server *server,
                          const double *since_s, sl_status *st) {
    return pack_json(packer, sl_stats_describe(server->stats, since_s), st);
}

static sl_code pack_plans(msgpack_packer *packer, const sl_rpc_server *server, const double *number,
                          sl_status *st) {
    (void)number;
    return pack_json(packer, sl_stats_describe_plans(server->stats), st);
}

static sl_code pack_description(msgpack_packer *packer, const sl_rpc_server *server,
                                const double *number, sl_status *st) {
    (void)number, (void)st;
    sl_catalog_pack(packer, server->service, 0);
    return SL_OK;
}

static sl_code unsubscribe(sl_connection *connection, size_t pipeline, sl_status *st) {
    (void)st;
    sl_rpc_unsubscribe(connection, pipeline);
    return SL_OK;
}

/* The only parameter, if that is a string. */
static bool read_string(const char *parameters, uint64_t count, sl_string *out_string) {
    sl_header header = count == 1 ? sl_header_read(parameters) : (sl_header){0};
    *out_string = (sl_string){parameters + header.size, header.body};
    return header.kind == SL_HEADER_STRING;
}

/* Likewise a number, which has no parts to allocate for. */
static bool read_number(const char *parameters, uint64_t count, double *out_number) {
    sl_header header = count == 1 ? sl_header_read(parameters) : (sl_header){SL_HEADER_INVALID};
    if (header.kind != SL_HEADER_NATURAL && header.kind != SL_HEADER_OTHER) return false;
    sl_status st;
    msgpack_object object;
    msgpack_zone zone;
    if (sl_unpack((sl_string){parameters, header.size + header.body}, &object, 1, &zone, &st) !=
        SL_OK)
        return false;
    bool is_number = sl_object_real(&object, out_number);
    msgpack_zone_destroy(&zone);
    return is_number;
}

/* It either reports, or acts on one pipeline and answers with its name. */
typedef struct {
    const char *name;
    sl_code (*report)(msgpack_packer *packer, const sl_rpc_server *server, const double *number,
                      sl_status *st);
    const char *number; /* what the report's optional parameter means, if it has one */
    sl_code (*act)(sl_connection *connection, size_t pipeline, sl_status *st);
} method_entry;

static const method_entry methods[] = {
    {"describe", .report = pack_description},
    {"stats", .report = pack_stats, .number = "an uptime in seconds"},
    {"plans", .report = pack_plans},
    {"subscribe", .act = sl_rpc_subscribe},
    {"unsubscribe", .act = unsubscribe},
};

static sl_code report(const method_entry *method, const sl_rpc_server *server,
                      const char *parameters, uint64_t parameter_count, sl_packing *result,
                      sl_status *st) {
    double number = 0;
    if (parameter_count > 0 &&
        !(method->number && read_number(parameters, parameter_count, &number)))
        return sl_fail(st, SL_INVALID_INPUT, "expected no parameters for '%s'%s%s", method->name,
                       method->number ? ", or " : "", method->number ? method->number : "");
    return method->report(sl_packing_begin(result), server, parameter_count ? &number : NULL, st);
}

static sl_code act(const method_entry *method, sl_connection *connection, const char *parameters,
                   uint64_t parameter_count, sl_packing *result, sl_status *st) {
    sl_string name;
    if (!read_string(parameters, parameter_count, &name))
        return sl_fail(st, SL_INVALID_INPUT,
                       "expected the parameters [pipeline] for '%s', with the pipeline's name as a "
                       "string",
                       method->name);
    sl_service *service = connection->server->service;
    sl_plan *plan;
    SL_TRY(sl_service_find(service, name, &plan, st));
    size_t pipeline = 0;
    while (service->plan(service, pipeline) != plan) pipeline++;
    SL_TRY(method->act(connection, pipeline, st));
    sl_pack_text(sl_packing_begin(result), plan->graph->name);
    return SL_OK;
}

static sl_code authenticate(sl_connection *connection, const char *parameters,
                            uint64_t parameter_count, sl_packing *result, sl_status *st) {
    sl_string token;
    if (!read_string(parameters, parameter_count, &token))
        return sl_fail(st, SL_INVALID_INPUT,
                       "expected the parameters [token] for 'auth', with the token as a string");
    SL_TRY(sl_rpc_auth_offer(connection, token, st));
    msgpack_pack_true(sl_packing_begin(result));
    return SL_OK;
}

static sl_code call(sl_connection *connection, sl_string method, const char *parameters,
                    uint64_t parameter_count, sl_packing *result, sl_status *st) {
    if (sl_string_is(method, "auth"))
        return authenticate(connection, parameters, parameter_count, result, st);
    sl_text known = {"infer"};
    for (const method_entry *entry = methods; entry < methods + SL_COUNT_OF(methods); entry++) {
        sl_text_append(&known, ", %s", entry->name);
        if (!sl_string_is(method, entry->name)) continue;
        return entry->act
                   ? act(entry, connection, parameters, parameter_count, result, st)
                   : report(entry, connection->server, parameters, parameter_count, result, st);
    }
    return sl_fail(st, SL_NOT_FOUND, "there is no method %s; the methods are %s, auth",
                   sl_quoted(method).text, known.text);
}

sl_code sl_rpc_answer(sl_connection *connection, sl_string method, const char *parameters,
                      uint64_t parameter_count, sl_buffer **out_result, sl_status *st) {
    sl_packing result;
    SL_TRY(call(connection, method, parameters, parameter_count, &result, st));
    *out_result = sl_packing_end(&result);
    return *out_result ? SL_OK : sl_no_memory(st);
}
