#include "engine/alloc.h"
#include "io/net/address.h"
#include "io/rpc/client.h"
#include "io/rpc/object.h"
#include "io/top/source.h"

typedef struct {
    sl_source source;
    uv_loop_t *loop;
    const char *address, *token;
    sl_rpc_client *client;
    bool asking;
} socket_source;

/* What JSON cannot hold becomes null. The client limits the depth. */
static json_t *to_json(const msgpack_object *object) {
    const msgpack_object_union *via = &object->via;
    json_t *json = NULL;
    double number;
    if (sl_object_real(object, &number)) {
        json = json_real(number);
    } else if (object->type == MSGPACK_OBJECT_BOOLEAN) {
        json = json_boolean(via->boolean);
    } else if (object->type == MSGPACK_OBJECT_STR) {
        json = json_stringn(via->str.ptr, via->str.size);
    } else if (object->type == MSGPACK_OBJECT_ARRAY) {
        json = json_array();
        for (uint32_t i = 0; i < via->array.size; i++)
            json_array_append_new(json, to_json(&via->array.ptr[i]));
    } else if (object->type == MSGPACK_OBJECT_MAP) {
        json = json_object();
        for (uint32_t i = 0; i < via->map.size; i++) {
            json_t *key = to_json(&via->map.ptr[i].key);
            json_object_set_new(json, json_string_value(key), to_json(&via->map.ptr[i].val));
            json_decref(key);
        }
    }
    return json ? json : json_null();
}

static void on_reported(void *context, const msgpack_object *result, const sl_status *st) {
    socket_source *self = context;
    if (!self->asking) return;
    self->asking = false;
    sl_status named = *st;
    if (st->code != SL_OK) sl_context(&named, "%s", self->address);
    self->source.answered(self->source.context, st->code == SL_OK ? to_json(result) : NULL, &named);
}

static void on_failed(void *context, const sl_status *st) {
    const socket_source *self = context;
    sl_status failure = *st;
    if (st->code != SL_UNAUTHENTICATED) failure.code = SL_IO;
    self->source.answered(self->source.context, NULL, &failure);
}

static sl_code ask(sl_source *source, const char *report, const double *since_s, sl_status *st) {
    socket_source *self = SL_CONTAINER_OF(source, socket_source, source);
    if (!self->client) {
        sl_rpc_client_events events = {self, .failed = on_failed, .reported = on_reported};
        SL_TRY(sl_rpc_client_connect(self->loop, self->address, &events, &self->client, st));
        if (*self->token) SL_TRY(sl_rpc_client_authenticate(self->client, self->token, st));
    }
    self->asking = true;
    return sl_rpc_client_report(self->client, report, since_s, st);
}

static bool hang_up(sl_source *source) {
    socket_source *self = SL_CONTAINER_OF(source, socket_source, source);
    bool accepted = self->client && sl_rpc_client_connected(self->client);
    sl_rpc_client_close(self->client);
    self->client = NULL;
    return accepted;
}

static void destroy(sl_source *source) {
    hang_up(source);
    sl_free(SL_CONTAINER_OF(source, socket_source, source));
}

sl_code sl_source_socket(uv_loop_t *loop, const char *address, const char *token,
                         sl_source **out_source, sl_status *st) {
    sl_address parsed;
    SL_TRY(sl_address_parse(address, &parsed, st));
    socket_source *self = sl_alloc(sizeof *self);
    if (!self) return sl_no_memory(st);
    *self =
        (socket_source){{.ask = ask, .hang_up = hang_up, .destroy = destroy}, loop, address, token};
    sl_text_append(&self->source.label, "%s", address);
    if (sl_address_is_unix(&parsed))
        sl_text_append(&self->source.hint, "if that is the path of --http, give that of --listen");
    else
        sl_text_append(&self->source.hint,
                       "if that is the HTTP port, use --connect http://%s, or https:// for TLS",
                       address);
    *out_source = &self->source;
    return SL_OK;
}
