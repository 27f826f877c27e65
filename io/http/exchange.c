#include "io/http/exchange.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "engine/log.h"

enum {
    /* What a request may store even with the total used up, so that a small one gets in. */
    ALLOWANCE_BYTES = 4 << 10,
    /* A refused request's body is read away up to this size, which keeps its connection open. */
    SKIPPED_BYTES = 64 << 10,
};
static const char json_length_header[] = "Inference-Header-Content-Length";
/* The dashboard runs no script but its own, talks to nobody else, and is in nobody's frame. */
static const char page_policy[] = "default-src 'self'; base-uri 'none'; frame-ancestors 'none'";

/* -1 unless it is digits alone. Saturates. */
static int64_t length_in(const char *text) {
    return *text && !text[strspn(text, "0123456789")] ? strtoll(text, NULL, 10) : -1;
}

const char *sl_call_argument(sl_http_call *call, const char *name) {
    return MHD_lookup_connection_value(SL_CONTAINER_OF(call, sl_exchange, call)->connection,
                                       MHD_GET_ARGUMENT_KIND, name);
}

static sl_code refuse_size(sl_http_call *call) {
    return sl_call_fail(call, SL_TOO_LARGE, "the body is larger than the limit of %s",
                        sl_size_text(call->limits->max_bytes).text);
}

static sl_code expect_body(sl_exchange *exchange, int64_t length) {
    sl_http_call *call = &exchange->call;
    sl_body *body = &exchange->body;
    if (length > call->limits->max_bytes) return refuse_size(call);
    const char *encoding = sl_exchange_header(exchange, MHD_HTTP_HEADER_CONTENT_ENCODING);
    body->compressed = encoding && *encoding && strcasecmp(encoding, "identity") != 0;
    if (body->compressed && strcasecmp(encoding, "gzip") != 0 &&
        strcasecmp(encoding, "deflate") != 0)
        return sl_call_refuse(call, 415, SL_INVALID_INPUT,
                              "Content-Encoding must be gzip or deflate, not '%.40s'", encoding);
    const char *json_length = call->route->flags & SL_ROUTE_BINARY
                                  ? sl_exchange_header(exchange, json_length_header)
                                  : NULL;
    body->json_bytes = json_length ? length_in(json_length) : SL_ALL_JSON;
    if (call->route->flags & SL_ROUTE_FILE) body->json_bytes = 0;
    if (json_length && body->json_bytes <= 0)
        return sl_call_fail(call, SL_INVALID_INPUT, "%s must be a number from 1 up, not '%.40s'",
                            json_length_header, json_length);
    return SL_OK;
}

/* Who may not call learns nothing else, not even which routes there are. */
static sl_code read_headers(sl_exchange *exchange, int64_t length) {
    sl_http_call *call = &exchange->call;
    const sl_http_server *server = exchange->server;
    sl_code routed = sl_route_find(call, exchange->method, exchange->path, &exchange->allowed);
    SL_TRY(sl_exchange_admit(exchange));
    SL_TRY(routed);
    size_t size =
        MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)
            ->header_size;
    if ((int64_t)size > server->settings.max_header_bytes)
        return sl_call_refuse(call, 431, SL_TOO_LARGE,
                              "the headers are larger than the limit of %s",
                              sl_size_text(server->settings.max_header_bytes).text);
    if (!call->service && !(call->route->flags & SL_ROUTE_PUBLIC))
        return sl_call_fail(call, SL_UNAVAILABLE, "the server is loading");
    return call->route->flags & SL_ROUTE_BODY ? expect_body(exchange, length) : SL_OK;
}

static void resume_intake(sl_account *account) {
    sl_exchange_wake(SL_CONTAINER_OF(account, sl_exchange, intake));
}

static void resume_answers(sl_account *account) {
    sl_exchange_wake(SL_CONTAINER_OF(account, sl_exchange, answers));
}

/* True if it is refused, and its body is not worth waiting for. */
static bool begin(sl_exchange *exchange, const char *method, const char *path) {
    sl_http_server *server = exchange->server;
    sl_http_call *call = &exchange->call;
    exchange->step = SL_STEP_RECEIVE;
    exchange->method = method;
    exchange->path = path;
    if (sl_log_enabled(SL_LOG_DEBUG)) exchange->began_ns = sl_now_ns();
    call->limits = &server->settings.body;
    call->streams = &server->streams;
    if (server->stats) {
        call->stats = server->stats;
        call->service = server->stats->service;
        call->ready = !server->draining;
        exchange->intake = (sl_account){&server->budget->intake, resume_intake};
        exchange->answers = (sl_account){&server->budget->answers, resume_answers};
    }
    const char *length_text = sl_exchange_header(exchange, MHD_HTTP_HEADER_CONTENT_LENGTH);
    int64_t length = length_text ? length_in(length_text) : 0;
    if (read_headers(exchange, length) == SL_OK) return false;
    return length > SKIPPED_BYTES || sl_exchange_header(exchange, MHD_HTTP_HEADER_EXPECT) ||
           sl_exchange_header(exchange, MHD_HTTP_HEADER_TRANSFER_ENCODING);
}

/* libmicrohttpd takes no reply in the middle of a body, so the rest of a refused one is skipped. */
static void receive(sl_exchange *exchange, const char *data, size_t size) {
    sl_http_call *call = &exchange->call;
    sl_bytes *bytes = &exchange->body.bytes;
    if (call->failure.code != SL_OK || !(call->route->flags & SL_ROUTE_BODY)) return;
    if ((int64_t)(bytes->count + size) > call->limits->max_bytes)
        refuse_size(call);
    else if (!sl_bytes_append(bytes, data, size))
        (void)sl_no_memory(&call->failure);
    if (call->failure.code != SL_OK) {
        sl_bytes_clear(bytes);
        sl_account_close(&exchange->intake);
        sl_exchange_resume(exchange);
        return;
    }
    sl_account_set(&exchange->intake, (int64_t)bytes->count);
    if (bytes->count > ALLOWANCE_BYTES && !sl_account_ask(&exchange->intake))
        sl_exchange_suspend(exchange);
}

static bool add_headers(const sl_exchange *exchange, struct MHD_Response *response,
                        unsigned status) {
    const sl_http_call *call = &exchange->call;
    char json_length[24];
    if (call->reply_json_bytes)
        snprintf(json_length, sizeof json_length, "%zu", call->reply_json_bytes);
    const char *const headers[][2] = {
        {MHD_HTTP_HEADER_CONTENT_TYPE, call->content_type        ? call->content_type
                                       : call->reply.bytes.count ? "application/json"
                                                                 : NULL},
        {"X-Content-Type-Options", "nosniff"},
        {"Content-Security-Policy", call->page_file.data ? page_policy : NULL},
        {json_length_header, call->reply_json_bytes ? json_length : NULL},
        {MHD_HTTP_HEADER_ALLOW, status == 405 ? exchange->allowed : NULL},
        {MHD_HTTP_HEADER_WWW_AUTHENTICATE, status == 401 ? "Bearer" : NULL},
        {MHD_HTTP_HEADER_CONNECTION, exchange->server->draining ? "close" : NULL},
    };
    for (size_t i = 0; i < SL_COUNT_OF(headers); i++)
        if (headers[i][1] && !MHD_add_response_header(response, headers[i][0], headers[i][1]))
            return false;
    return true;
}

static enum MHD_Result send_reply(sl_exchange *exchange) {
    const sl_http_call *call = &exchange->call;
    unsigned status = call->status ? call->status : 200;
    if (call->reply.failed) return MHD_NO;
    sl_string body = call->page_file.data
                         ? call->page_file
                         : (sl_string){call->reply.bytes.items, call->reply.bytes.count};
    struct MHD_Response *response =
        MHD_create_response_from_buffer(body.size, (void *)body.data, MHD_RESPMEM_PERSISTENT);
    if (!response) return MHD_NO;
    enum MHD_Result queued = add_headers(exchange, response, status)
                                 ? MHD_queue_response(exchange->connection, status, response)
                                 : MHD_NO;
    MHD_destroy_response(response);
    exchange->server->counts.replies[status] += queued == MHD_YES;
    if (exchange->began_ns)
        sl_log(SL_LOG_DEBUG, "%.20s %.200s: %u in %.3f ms%s%s", exchange->method, exchange->path,
               status, (double)(sl_now_ns() - exchange->began_ns) / 1e6, status == 200 ? "" : ": ",
               status == 200 ? "" : call->failure.text);
    return queued;
}

enum MHD_Result sl_exchange_handle(sl_exchange *exchange, const char *method, const char *path,
                                   const char *data, size_t *size) {
    if (exchange->step == SL_STEP_NONE) {
        exchange->unread = begin(exchange, method, path);
        if (!exchange->unread) return MHD_YES;
    } else if (*size > 0) {
        receive(exchange, data, *size);
        *size = 0;
        return MHD_YES;
    }
    if (exchange->step == SL_STEP_RECEIVE) exchange->step = SL_STEP_READ;
    if (sl_exchange_advance(exchange)) return send_reply(exchange);
    sl_exchange_suspend(exchange);
    return MHD_YES;
}

void sl_exchange_end(sl_exchange *exchange) {
    if (exchange->call.service) {
        sl_account_close(&exchange->intake);
        sl_account_close(&exchange->answers);
    }
    sl_bytes_clear(&exchange->body.bytes);
    sl_free(exchange->call.reply.bytes.items);
    memset(&exchange->step, 0, sizeof *exchange - offsetof(sl_exchange, step));
}
