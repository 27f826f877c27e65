#include "io/rpc/client.h"

#include "io/net/address.h"
#include "io/rpc/catalog.h"
#include "io/rpc/encode.h"
#include "io/rpc/inbox.h"
#include "io/rpc/object.h"
#include "io/rpc/outbox.h"

static const uint64_t describe_id = UINT32_MAX, report_id = UINT32_MAX + UINT64_C(1),
                      auth_id = UINT32_MAX + UINT64_C(2);
static const sl_message_limits reply_limits = {
    .max_bytes = INT64_MAX, .max_values = INT64_MAX, .max_nesting = SL_MAX_NESTING};
static const sl_message_limits report_limits = {
    .max_bytes = SL_MAX_REPORT_BYTES, .max_values = 1 << 22, .max_nesting = SL_MAX_NESTING};

struct sl_rpc_client {
    sl_rpc_client_events events;
    sl_address address;
    sl_socket socket;
    uv_connect_t connect;
    uv_idle_t turn; /* runs once before the loop next waits */
    int open_handles;
    int connect_error; /* one that libuv gave at once, kept for the loop to report */
    bool connected, ended;
    sl_rpc_inbox inbox;
    sl_rpc_outbox outbox;
    sl_region region; /* the described pipelines */
    char scratch[SL_READ_BYTES];
};

static void fail(sl_rpc_client *client, sl_status *st) {
    if (client->ended) return;
    client->ended = true;
    uv_read_stop(&client->socket.stream);
    sl_context(st, "%s", sl_address_text(&client->address).text);
    client->events.failed(client->events.context, st);
}

static void fail_io(sl_rpc_client *client, int error) {
    sl_status st;
    sl_status_set(&st, SL_IO, "%s%s", client->connected ? "" : "cannot connect: ",
                  error == UV_EOF ? "the server closed the connection" : uv_strerror(error));
    fail(client, &st);
}

static void flush(sl_rpc_client *client, int error) {
    if (!error && client->connected && !client->ended) error = sl_rpc_outbox_flush(&client->outbox);
    if (error) fail_io(client, error);
}

static void on_turn(uv_idle_t *turn) {
    sl_rpc_client *client = turn->data;
    uv_idle_stop(turn);
    flush(client, client->connect_error);
}

static void on_sent(sl_rpc_outbox *outbox, int status) {
    flush(SL_CONTAINER_OF(outbox, sl_rpc_client, outbox), status);
}

static sl_code take_description(sl_rpc_client *client, const msgpack_object *description,
                                sl_status *st) {
    sl_rpc_pipeline *pipelines;
    size_t count;
    SL_TRY(sl_catalog_read(description, &client->region, &pipelines, &count, st));
    client->events.described(client->events.context, pipelines, count);
    return SL_OK;
}

static sl_code take_reply(sl_rpc_client *client, sl_string message, sl_status *st) {
    const sl_scanner *scanner = &client->inbox.scanner;
    const sl_rpc_client_events *events = &client->events;
    if (scanner->message.fields != 4 || scanner->message.id > auth_id)
        return sl_fail(st, SL_IO, "the reply is not Sluice's protocol");
    size_t head = scanner->message.head_size;
    bool describes = scanner->message.id == describe_id, reports = scanner->message.id == report_id;
    msgpack_object fields[2]; /* error and result */
    msgpack_zone zone;
    SL_TRY(sl_unpack((sl_string){message.data + head, message.size - head}, fields,
                     describes || reports ? 2 : 1, &zone, st));
    sl_status_set(st, SL_OK, "%s", "");
    if (fields[0].type != MSGPACK_OBJECT_NIL) sl_read_error(&fields[0], st);
    sl_code code = describes ? st->code : SL_OK;
    /* A server that knows no `auth` needs no token. */
    if (scanner->message.id == auth_id)
        code = st->code == SL_NOT_FOUND ? SL_OK : st->code;
    else if (reports && events->reported)
        events->reported(events->context, &fields[1], st);
    else if (scanner->message.id < describe_id && events->replied)
        events->replied(events->context, (uint32_t)scanner->message.id, st);
    else if (!describes || !events->described)
        code = sl_fail(st, SL_IO, "the reply answers nothing that was asked");
    else if (code == SL_OK)
        code = take_description(client, &fields[1], st);
    msgpack_zone_destroy(&zone);
    return code;
}

static sl_code take_input(sl_rpc_client *client, sl_string input, sl_status *st) {
    while (input.size > 0 && !client->ended) {
        sl_string message;
        sl_scan_event event = sl_rpc_inbox_take(&client->inbox, &input, &message, st);
        if (event == SL_SCAN_REFUSED) return st->code;
        if (event == SL_SCAN_FOREIGN)
            return sl_fail(st, SL_IO, "the reply is not Sluice's protocol");
        if (event != SL_SCAN_MESSAGE) continue;
        SL_TRY(take_reply(client, message, st));
        client->inbox.stored.count = 0;
    }
    return SL_OK;
}

static void on_allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *out_buffer) {
    (void)suggested;
    sl_rpc_client *client = handle->data;
    *out_buffer = uv_buf_init(client->scratch, sizeof client->scratch);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer) {
    sl_rpc_client *client = stream->data;
    sl_status st;
    if (size < 0)
        fail_io(client, (int)size);
    else if (take_input(client, (sl_string){buffer->base, (size_t)size}, &st) != SL_OK)
        fail(client, &st);
}

static void on_connected(uv_connect_t *connect, int status) {
    sl_rpc_client *client = SL_CONTAINER_OF(connect, sl_rpc_client, connect);
    if (client->ended) return;
    client->connected = status == 0;
    flush(client, status ? status : uv_read_start(&client->socket.stream, on_allocate, on_read));
}

sl_code sl_rpc_client_connect(uv_loop_t *loop, const char *address,
                              const sl_rpc_client_events *events, sl_rpc_client **out_client,
                              sl_status *st) {
    sl_address parsed;
    SL_TRY(sl_address_parse(address, &parsed, st));
    sl_rpc_client *client = sl_calloc(1, sizeof *client);
    if (!client) return sl_no_memory(st);
    client->events = *events;
    client->address = parsed;
    client->inbox.scanner = (sl_scanner){&reply_limits, SL_RPC_REPLY};
    client->outbox = (sl_rpc_outbox){&client->socket.stream, on_sent};
    sl_socket_init(&client->socket, loop, &parsed);
    uv_idle_init(loop, &client->turn);
    client->socket.handle.data = client->turn.data = client;
    client->open_handles = 2;
    if (sl_address_is_unix(&parsed))
        uv_pipe_connect(&client->connect, &client->socket.pipe, parsed.local.sun_path,
                        on_connected);
    else
        client->connect_error =
            uv_tcp_connect(&client->connect, &client->socket.tcp, &parsed.any, on_connected);
    uv_idle_start(&client->turn, on_turn);
    *out_client = client;
    return SL_OK;
}

/* Packs a request up to its parameters. */
static msgpack_packer begin_request(sl_rpc_client *client, uint64_t id, const char *method,
                                    size_t parameter_count) {
    msgpack_packer packer = sl_rpc_outbox_packer(&client->outbox);
    msgpack_pack_array(&packer, 4);
    msgpack_pack_int(&packer, SL_RPC_REQUEST);
    msgpack_pack_uint64(&packer, id);
    sl_pack_text(&packer, method);
    msgpack_pack_array(&packer, parameter_count);
    uv_idle_start(&client->turn, on_turn);
    return packer;
}

sl_code sl_rpc_client_authenticate(sl_rpc_client *client, const char *token, sl_status *st) {
    msgpack_packer packer = begin_request(client, auth_id, "auth", 1);
    sl_pack_text(&packer, token);
    return client->outbox.failed ? sl_no_memory(st) : SL_OK;
}

sl_code sl_rpc_client_describe(sl_rpc_client *client, sl_status *st) {
    begin_request(client, describe_id, "describe", 0);
    return client->outbox.failed ? sl_no_memory(st) : SL_OK;
}

sl_code sl_rpc_client_report(sl_rpc_client *client, const char *method, const double *parameter,
                             sl_status *st) {
    client->inbox.scanner.limits = &report_limits;
    msgpack_packer packer = begin_request(client, report_id, method, parameter ? 1 : 0);
    if (parameter) msgpack_pack_double(&packer, *parameter);
    return client->outbox.failed ? sl_no_memory(st) : SL_OK;
}

bool sl_rpc_client_connected(const sl_rpc_client *client) { return client->connected; }

static void pack_options(msgpack_packer *packer, const sl_rpc_options *options, size_t count) {
    msgpack_pack_map(packer, count);
    if (options->timeout_ns > 0) {
        sl_pack_text(packer, "timeout_ms");
        msgpack_pack_double(packer, (double)options->timeout_ns / 1e6);
    }
    if (options->stream.size > 0) {
        sl_pack_text(packer, "stream");
        msgpack_pack_str_with_body(packer, options->stream.data, options->stream.size);
    }
    if (options->ends) {
        sl_pack_text(packer, "end");
        msgpack_pack_true(packer);
    }
}

sl_code sl_rpc_client_infer(sl_rpc_client *client, const char *pipeline, const char *const names[],
                            const sl_tensor inputs[], size_t count, const sl_rpc_options *options,
                            uint32_t tag, sl_status *st) {
    for (size_t i = 0; i < count; i++)
        if (inputs[i].dtype != SL_NONE && sl_check_packable(&inputs[i], st) != SL_OK)
            return sl_context(st, "input '%s'", names[i]);
    size_t option_count =
        (size_t)(options->timeout_ns > 0) + (options->stream.size > 0) + options->ends;
    msgpack_packer packer = begin_request(client, tag, "infer", option_count ? 3 : 2);
    sl_pack_text(&packer, pipeline);
    sl_pack_inputs(&packer, names, inputs, count);
    if (option_count) pack_options(&packer, options, option_count);
    return client->outbox.failed ? sl_no_memory(st) : SL_OK;
}

static void on_closed(uv_handle_t *handle) {
    sl_rpc_client *client = handle->data;
    if (--client->open_handles > 0) return;
    sl_bytes_clear(&client->inbox.stored);
    sl_rpc_outbox_deinit(&client->outbox);
    sl_region_deinit(&client->region);
    sl_free(client);
}

void sl_rpc_client_close(sl_rpc_client *client) {
    if (!client) return;
    client->ended = true;
    uv_close(&client->socket.handle, on_closed);
    uv_close((uv_handle_t *)&client->turn, on_closed);
}
