/* One request, from its message to its reply. */
#include "io/rpc/connection.h"
#include "io/rpc/decode.h"
#include "io/rpc/encode.h"
#include "io/rpc/object.h"
#include "io/rpc/peek.h"
#include "io/rpc/streams.h"

/* Up to these, parsing on the loop costs less than handing the message to a worker. */
enum { SMALL_BYTES = SL_READ_BYTES, SMALL_VALUES = 2048 };

struct sl_rpc_call {
    sl_connection *connection;
    TAILQ_ENTRY(sl_rpc_call) link;
    uint64_t id;
    int64_t bytes;         /* its part of connection->open_bytes */
    sl_request *request;   /* until it is answered; NULL if it never had a pipeline */
    sl_stream_place place; /* unused without a key */
    sl_buffer *answer;     /* the result or error, until the reply's turn comes */
    bool answered, failed;
    bool ends; /* these two are the request's, for subscribers */
    size_t pipeline;

    sl_job parse;
    sl_bytes message;     /* owned only while a worker parses it */
    sl_string parameters; /* the inputs and, if has_options, the options */
    bool has_options;
};

/* The body is NULL where memory ran out. That ends the connection, which tells the client. */
static void put_reply(sl_connection *connection, uint64_t id, bool failed, sl_buffer *body) {
    msgpack_packer packer = sl_rpc_outbox_packer(&connection->outbox);
    msgpack_pack_array(&packer, 4);
    msgpack_pack_int(&packer, SL_RPC_REPLY);
    msgpack_pack_uint64(&packer, id);
    if (!failed) msgpack_pack_nil(&packer);
    if (body)
        sl_rpc_outbox_add(&connection->outbox, body);
    else
        connection->outbox.failed = true;
    if (failed) msgpack_pack_nil(&packer);
}

void sl_rpc_call_refuse(sl_connection *connection, const sl_status *failure) {
    sl_buffer *error = sl_encode_error(failure);
    put_reply(connection, connection->inbox.scanner.message.id, true, error);
    sl_buffer_release(error);
}

static void destroy(sl_rpc_call *call) {
    sl_request_destroy(call->request);
    sl_buffer_release(call->answer);
    sl_free(call);
}

static void set_bytes(sl_rpc_call *call, int64_t bytes) {
    call->connection->open_bytes += bytes - call->bytes;
    call->bytes = bytes;
}

static void retire(sl_rpc_call *call) {
    TAILQ_REMOVE(&call->connection->open, call, link);
    call->connection->open_count--;
    set_bytes(call, 0);
    destroy(call);
}

static void publish(const sl_rpc_call *call) {
    const sl_connection *connection = call->connection;
    sl_string key = {call->place.key.bytes, call->place.key.size};
    sl_topic_publish(&connection->server->topics[call->pipeline],
                     &(sl_topic_result){connection->number, key, call->ends, call->answer});
}

/* Sends the call's reply if its turn has come, and then those that waited for it. */
static void send_in_order(sl_rpc_call *call) {
    sl_connection *connection = call->connection;
    while (call && call->answered && (call->place.first || !call->place.key.size)) {
        put_reply(connection, call->id, call->failed, call->answer);
        if (!call->failed && connection->server->subscription_count > 0) publish(call);
        sl_stream_place *behind =
            call->place.key.size ? sl_streams_leave(&connection->streams, &call->place) : NULL;
        retire(call);
        call = behind ? SL_CONTAINER_OF(behind, sl_rpc_call, place) : NULL;
    }
}

static void on_reply(sl_request *request, const sl_status *st) {
    sl_rpc_call *call = request->owner;
    sl_connection *connection = call->connection;
    call->request = NULL;
    if (connection->closing) return;
    call->answered = true;
    call->failed = st->code != SL_OK;
    call->ends = request->ends;
    call->pipeline = request->pipeline;
    call->answer = call->failed ? sl_encode_error(st) : sl_buffer_retain(request->encoded);
    set_bytes(call, call->answer ? (int64_t)call->answer->bytes : 0);
    send_in_order(call);
    sl_connection_settle(connection);
    sl_rpc_server_schedule(connection);
}

void sl_rpc_call_abandon_all(sl_connection *connection) {
    sl_service *service = connection->server->service;
    if (connection->next && !connection->parsing) {
        destroy(connection->next);
        connection->next = NULL;
    }
    /* Newest first, so that the room which one frees does not start the next. */
    for (sl_rpc_call *call = TAILQ_LAST(&connection->open, sl_rpc_calls), *earlier; call;
         call = earlier) {
        earlier = TAILQ_PREV(call, sl_rpc_calls, link);
        if (call->request) service->abandon(service, call->request);
        retire(call);
    }
    service->forget(service, &connection->client);
    sl_free(connection->streams);
    connection->streams = NULL;
}

static void refuse_request(sl_request *request, const sl_status *failure) {
    request->refusal = *failure;
    request->bytes = 0;
    for (size_t i = 0; i < request->plan->graph->inputs.count; i++)
        sl_tensor_release(&request->inputs[i]);
}

/* With the total used up, a request that has a deadline is refused and any other waits. */
static bool may_submit(sl_connection *connection, sl_request *request) {
    if (!request || request->refusal.code != SL_OK) return true;
    if (request->timeout_ns == 0) return sl_account_ask(&connection->answers);
    if (sl_account_has_room(&connection->answers)) return true;
    sl_status st;
    sl_status_set(&st, SL_OVERLOADED, "the server's memory for requests and replies is used up");
    refuse_request(request, &st);
    return true;
}

void sl_rpc_call_submit_next(sl_connection *connection) {
    sl_rpc_call *call = connection->next;
    if (!call || connection->parsing) return;
    sl_request *request = call->request;
    int64_t bytes = request ? request->bytes : 0;
    if (!may_submit(connection, request)) return;

    connection->next = NULL;
    connection->next_bytes = 0;
    TAILQ_INSERT_TAIL(&connection->open, call, link);
    connection->open_count++;
    /* A size beyond the whole pool fills it just the same, and sums of these cannot overflow. */
    set_bytes(call, SL_MIN(bytes, connection->answers.pool->limit));
    if (call->place.key.size && !sl_streams_join(&connection->streams, &call->place)) {
        call->place.key.size = 0;
        connection->outbox.failed = true;
    }
    sl_service *service = connection->server->service;
    if (request)
        service->submit(service, request);
    else
        send_in_order(call);
}

static sl_code decode(sl_rpc_call *call, sl_status *st) {
    msgpack_object values[2] = {0}; /* the inputs, and options or nil */
    msgpack_zone zone;
    SL_TRY(sl_unpack(call->parameters, values, call->has_options ? 2 : 1, &zone, st));
    sl_request *request = call->request;
    const sl_message_limits *limits = &call->connection->server->limits.message;
    bool ends;
    sl_code code = sl_decode_stream(&values[1], &call->place.key, &ends, st);
    if (request) {
        request->stream = (sl_string){call->place.key.bytes, call->place.key.size};
        request->ends = ends;
    }
    if (code == SL_OK && request) code = sl_decode_options(&values[1], request, st);
    if (code == SL_OK && request) code = sl_decode_inputs(&values[0], limits, request, st);
    /* Checking here gives the size of the outputs, which the connection's share must count. */
    if (code == SL_OK && request) code = sl_request_check(request, st);
    msgpack_zone_destroy(&zone);
    return code;
}

static void parse(sl_job *job) {
    sl_rpc_call *call = SL_CONTAINER_OF(job, sl_rpc_call, parse);
    sl_status st;
    if (decode(call, &st) != SL_OK && call->request) refuse_request(call->request, &st);
    sl_bytes_clear(&call->message);
}

static void weigh_next(sl_connection *connection) {
    const sl_request *request = connection->next->request;
    connection->next_bytes = 0;
    for (size_t i = 0; request && i < request->plan->graph->inputs.count; i++)
        if (request->inputs[i].buffer)
            connection->next_bytes += (int64_t)request->inputs[i].buffer->bytes;
}

static void on_parsed(sl_job *job) {
    sl_connection *connection = SL_CONTAINER_OF(job, sl_rpc_call, parse)->connection;
    weigh_next(connection);
    connection->parsing = false;
    sl_connection_parsed(connection);
}

/* Gives the call the message's bytes, which may lie in a buffer that the next read reuses. */
static bool keep_message(sl_rpc_call *call, sl_string message) {
    sl_bytes *stored = &call->connection->inbox.stored;
    if (stored->count == 0 && !sl_bytes_append(stored, message.data, message.size)) return false;
    call->parameters.data = stored->items + (call->parameters.data - message.data);
    call->message = *stored;
    *stored = (sl_bytes){0};
    return true;
}

static sl_code start_parsing(sl_rpc_call *call, sl_string message, sl_status *st) {
    sl_connection *connection = call->connection;
    bool small =
        message.size <= SMALL_BYTES && connection->inbox.scanner.message.values <= SMALL_VALUES;
    if (!small && !keep_message(call, message)) return sl_no_memory(st);
    connection->next = call;
    if (small) {
        parse(&call->parse);
        weigh_next(connection);
    } else {
        connection->parsing = true;
        connection->next_bytes = (int64_t)message.size;
        connection->server->service->offload(connection->server->service, &call->parse);
    }
    return SL_OK;
}

/* A stream may be on an old plan, whose inputs are not the current one's. */
static sl_code find_plan(const sl_rpc_call *call, sl_string pipeline, sl_plan **out_plan,
                         sl_status *st) {
    sl_service *service = call->connection->server->service;
    const sl_client *client = &call->connection->client;
    if (!service->has_old_plans || !client->streams || !call->has_options)
        return sl_service_find(service, pipeline, out_plan, st);
    sl_stream_key key;
    sl_peek_stream(call->parameters.data, &key);
    return sl_service_route(service, client, pipeline, (sl_string){key.bytes, key.size}, out_plan,
                            st);
}

/* Gives the call a request for the named pipeline, or else its error. */
static void route(sl_rpc_call *call, sl_string pipeline) {
    sl_plan *plan;
    sl_status st;
    if (find_plan(call, pipeline, &plan, &st) == SL_OK) {
        call->request = sl_request_create(plan);
        if (!call->request) (void)sl_no_memory(&st);
    }
    if (call->request) {
        call->request->owner = call;
        call->request->client = &call->connection->client;
        call->request->encode = sl_encode_outputs;
        call->request->reply = on_reply;
    } else {
        call->answer = sl_encode_error(&st);
        call->answered = call->failed = true;
    }
}

/* Steps over a header, and a string's bytes, in a scanned message. */
static sl_header step(const char **at, sl_string *out_body) {
    sl_header header = sl_header_read(*at);
    *out_body = (sl_string){*at + header.size, header.body};
    *at += header.size + header.body;
    return header;
}

static sl_code begin_infer(sl_connection *connection, sl_string message, const char *at,
                           uint64_t parameter_count, sl_status *st) {
    sl_string pipeline;
    if (parameter_count < 2 || parameter_count > 3 || step(&at, &pipeline).kind != SL_HEADER_STRING)
        return sl_fail(st, SL_INVALID_INPUT,
                       "expected the parameters [pipeline, inputs] or [pipeline, inputs, options], "
                       "with the pipeline's name as a string");
    sl_rpc_call *call = sl_alloc(sizeof *call);
    if (!call) return sl_no_memory(st);
    *call = (sl_rpc_call){.connection = connection,
                          .id = connection->inbox.scanner.message.id,
                          .parse = {parse, on_parsed},
                          .parameters = {at, (size_t)(message.data + message.size - at)},
                          .has_options = parameter_count == 3};
    route(call, pipeline);
    sl_code code = start_parsing(call, message, st);
    if (code != SL_OK) destroy(call);
    return code;
}

/* Only the loop may look up a pipeline, so it reads as far as that name, whatever the size. */
static sl_code dispatch(sl_connection *connection, sl_string message, sl_status *st) {
    const sl_scanner *scanner = &connection->inbox.scanner;
    const char *at = message.data + scanner->message.head_size;
    sl_string method, ignored;
    sl_header parameters = {SL_HEADER_INVALID};
    if (scanner->message.fields == 4 && step(&at, &method).kind == SL_HEADER_STRING)
        parameters = step(&at, &ignored);
    bool well_formed = parameters.kind == SL_HEADER_LIST;
    if (connection->stranger && !(well_formed && sl_string_is(method, "auth")))
        return sl_rpc_auth_demand(st);
    if (!well_formed)
        return sl_fail(st, SL_INVALID_INPUT,
                       "expected [0, id, method, parameters], with the method as a string and the "
                       "parameters as a list");
    if (sl_string_is(method, "infer"))
        return begin_infer(connection, message, at, parameters.number, st);
    sl_buffer *result;
    SL_TRY(sl_rpc_answer(connection, method, at, parameters.number, &result, st));
    put_reply(connection, scanner->message.id, false, result);
    sl_buffer_release(result);
    return SL_OK;
}

void sl_rpc_call_begin(sl_connection *connection, sl_string message) {
    sl_status st;
    if (dispatch(connection, message, &st) != SL_OK) sl_rpc_call_refuse(connection, &st);
    sl_bytes_clear(&connection->inbox.stored);
}
