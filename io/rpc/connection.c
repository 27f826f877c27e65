#include "io/rpc/connection.h"

enum {
    /* What a connection may read even with the total used up, so that a small request gets in.
     * It is also the most that a stranger may read at once, and may leave unread of its errors. */
    ALLOWANCE_BYTES = 4 << 10,
    /* How long a closing server goes on answering a client that keeps sending. */
    GRACE_MS = 1000,
    /* How long a client that has all its replies may go on sending before it is reset. */
    LINGER_MS = 2000,
};

static bool is_inside_message(const sl_connection *c) {
    return !c->discarding && sl_scan_inside_message(&c->inbox.scanner);
}

static bool is_held_back(const sl_connection *c) { return c->next || c->backlog.count > 0; }

/* Notifications have a limit of their own: in the total, a slow subscriber's would hold others up.
 */
static int64_t reply_bytes(const sl_connection *c) {
    return sl_rpc_outbox_size(&c->outbox) - c->notifying_bytes;
}

static int64_t answer_bytes(const sl_connection *c) { return c->open_bytes + reply_bytes(c); }

void sl_connection_settle(sl_connection *c) {
    sl_account_set(&c->intake, (int64_t)(c->inbox.stored.count + c->backlog.count) + c->next_bytes);
    sl_account_set(&c->answers, answer_bytes(c));
}

/* The share never stops a message half-way: only finishing it gives its bytes back. Errors and
 * `stats` need no room to be answered, so under pressure they wait for earlier replies to leave. */
static bool may_take_input(const sl_connection *c) {
    const sl_rpc_limits *limits = &c->server->limits;
    if (is_inside_message(c)) return true;
    if (c->stranger && reply_bytes(c) >= ALLOWANCE_BYTES) return false;
    return !c->next && c->open_count < limits->share_requests &&
           answer_bytes(c) < limits->share_bytes &&
           !(reply_bytes(c) > 0 && sl_budget_pool_full(c->answers.pool));
}

/* Takes no more requests. One that is cut short gets the error, if its id is known. */
static void stop_input(sl_connection *c, sl_code code, const char *reason) {
    const sl_scanner *scanner = &c->inbox.scanner;
    if (is_inside_message(c) && scanner->message.head_size && !scanner->message.refused) {
        sl_status st;
        sl_status_set(&st, code, "%s", reason);
        sl_rpc_call_refuse(c, &st);
    }
    c->discarding = true;
    /* A closing server has no more results, and delivers those that wait. */
    if (!c->server->closed) sl_rpc_unsubscribe_all(c);
    sl_bytes_clear(&c->inbox.stored);
    sl_account_close(&c->intake);
    sl_rpc_server_schedule(c);
}

static void submit_next(sl_connection *c) {
    sl_rpc_call_submit_next(c);
    if (!c->next && c->inbox.stored.count == 0) sl_account_repay(&c->intake);
    sl_connection_settle(c);
}

/* Starts requests until the input or the connection's share runs out, and returns the rest. */
static sl_string take_input(sl_connection *c, sl_string input) {
    while (input.size > 0 && !c->discarding && may_take_input(c)) {
        sl_string message;
        sl_status st;
        switch (sl_rpc_inbox_take(&c->inbox, &input, &message, &st)) {
        case SL_SCAN_MORE: break;
        case SL_SCAN_MESSAGE: sl_rpc_call_begin(c, message); break;
        case SL_SCAN_REFUSED:
            if (c->stranger) sl_rpc_auth_demand(&st);
            sl_rpc_call_refuse(c, &st);
            break;
        case SL_SCAN_FOREIGN:
            c->server->counts.not_protocol++;
            sl_rpc_server_warn(c->server, "closing a connection whose bytes are not "
                                          "MessagePack-RPC requests");
            stop_input(c, SL_INVALID_INPUT, "the message is not valid MessagePack");
            break;
        }
        submit_next(c);
    }
    return c->discarding ? (sl_string){0} : input;
}

static void take_backlog(sl_connection *c) {
    if (c->next) submit_next(c);
    if (c->backlog.count == 0) return;
    size_t left = c->backlog.count - c->backlog_at;
    sl_string rest = take_input(c, (sl_string){c->backlog.items + c->backlog_at, left});
    c->backlog_at += left - rest.size;
    if (rest.size > 0) return;
    sl_bytes_clear(&c->backlog);
    c->backlog_at = 0;
}

/* The total is asked only here, when there is something to read. So a client that is silent in
 * the middle of a message is never taken for one that waits for room, and is timed out. */
static void on_allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *out_buffer) {
    (void)suggested;
    sl_connection *c = handle->data;
    size_t stored = c->inbox.stored.count, size = sizeof c->server->scratch;
    if (c->stranger || !sl_account_has_room(&c->intake)) {
        if (stored < ALLOWANCE_BYTES)
            size = ALLOWANCE_BYTES - stored;
        else if (!sl_account_ask(&c->intake))
            size = 0; /* libuv reports UV_ENOBUFS */
    }
    *out_buffer = uv_buf_init(c->server->scratch, (unsigned)size);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer);

static void update_reading(sl_connection *c) {
    bool wanted = !c->input_ended && c->backlog.count == 0 && !c->intake.waiting;
    if (wanted == c->reading) return;
    c->reading = wanted;
    c->heard = true; /* a pause says nothing about the client */
    if (!wanted)
        uv_read_stop(&c->socket.stream);
    else if (uv_read_start(&c->socket.stream, on_allocate, on_read) != 0)
        sl_connection_close(c);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer) {
    sl_connection *c = stream->data;
    bool usable = true;
    if (size > 0) {
        c->heard = true;
        sl_string rest = take_input(c, (sl_string){buffer->base, (size_t)size});
        usable = sl_bytes_append(&c->backlog, rest.data, rest.size);
    } else if (size == UV_EOF) {
        c->input_ended = true;
        stop_input(c, SL_INVALID_INPUT, "the connection ended in the middle of the message");
        usable = !sl_socket_hung_up(&c->socket);
    } else {
        usable = size == 0 || size == UV_ENOBUFS;
    }
    if (!usable) {
        sl_connection_close(c);
        return;
    }
    sl_connection_settle(c);
    sl_rpc_server_schedule(c);
    update_reading(c);
}

static void on_sent(sl_rpc_outbox *outbox, int status) {
    sl_connection *c = SL_CONTAINER_OF(outbox, sl_connection, outbox);
    c->wrote = true;
    c->notifying_bytes = 0;
    if (status != 0) sl_connection_close(c);
    sl_rpc_server_schedule(c);
}

/* Closing with input unread would reset the connection and lose replies still on their way. So
 * unless the client has ended its side, ours ends first and the rest is read away. */
static void end_if_answered(sl_connection *c) {
    if (!c->discarding || c->next || c->open_count > 0 || sl_rpc_outbox_size(&c->outbox) > 0)
        return;
    sl_rpc_unsubscribe_all(c);
    if (c->input_ended) {
        sl_connection_close(c);
    } else if (!c->output_ended) {
        c->output_ended = c->heard = c->wrote = true;
        if (uv_shutdown(&c->shutdown, &c->socket.stream, NULL) != 0) sl_connection_close(c);
    }
}

void sl_connection_turn(sl_connection *c) {
    if (c->closing) return;
    sl_connection_settle(c);
    take_backlog(c);
    sl_connection_settle(c);
    if (c->outbox.sending.size == 0) c->notifying_bytes = sl_rpc_notify(c);
    if (sl_rpc_outbox_flush(&c->outbox) != 0) sl_connection_close(c);
    if (!c->closing) update_reading(c);
    if (!c->closing) end_if_answered(c);
}

/* Times out a client that owes bytes, or owes reading ours, and has made no progress. */
static void watch_progress(sl_connection *c) {
    bool writing = c->outbox.sending.size > 0 || c->output_ended;
    bool owes = writing || (c->reading && is_inside_message(c));
    int64_t undelivered = writing ? sl_socket_undelivered(&c->socket) : 0;
    bool moved = c->wrote || undelivered != c->undelivered || (c->heard && !c->discarding);
    c->undelivered = undelivered;
    c->stalled_ms = owes && !moved ? c->stalled_ms + SL_RPC_TICK_MS : 0;

    if (c->output_ended && undelivered == 0 && (!c->heard || c->stalled_ms >= LINGER_MS)) {
        sl_connection_close(c);
    } else if (c->stalled_ms * 1000000 >= c->server->limits.stall_ns) {
        c->server->counts.timed_out++;
        c->stalled_ms = 0;
        sl_rpc_server_warn(c->server, writing ? "closing a connection that reads no replies"
                                              : "closing a connection that stopped in a message");
        if (writing)
            sl_connection_close(c);
        else
            stop_input(c, SL_DEADLINE, "the rest of the message did not arrive in time");
    }
}

/* A closing server lets a client finish what it is sending, to tell it `unavailable`. */
static bool has_had_its_say(const sl_connection *c) {
    if (c->discarding || is_held_back(c)) return false;
    return c->server->closing_ms >= GRACE_MS || (!c->heard && !is_inside_message(c));
}

bool sl_connection_tick(sl_connection *c) {
    if (!c->closing && !c->reading && sl_socket_hung_up(&c->socket)) sl_connection_close(c);
    if (!c->closing && sl_rpc_auth_overdue(c)) {
        c->server->counts.timed_out++;
        sl_rpc_server_warn(c->server, "closing a connection that has not shown the token");
        sl_connection_close(c);
    }
    if (!c->closing) watch_progress(c);
    if (c->closing) return false;
    if (c->server->closed && has_had_its_say(c))
        stop_input(c, SL_UNAVAILABLE, "the server is shutting down");
    c->heard = c->wrote = false;
    return c->stranger || !c->reading || c->output_ended || is_inside_message(c) ||
           c->outbox.sending.size > 0;
}

static void free_if_unused(sl_connection *c) {
    if (!c->socket_closed || c->parsing) return;
    sl_rpc_call_abandon_all(c);
    sl_bytes_clear(&c->inbox.stored);
    sl_bytes_clear(&c->backlog);
    sl_rpc_outbox_deinit(&c->outbox);
    sl_rpc_server_forget(c);
}

static void on_closed(uv_handle_t *handle) {
    sl_connection *c = handle->data;
    c->socket_closed = true;
    free_if_unused(c);
}

void sl_connection_close(sl_connection *c) {
    if (c->closing) return;
    c->closing = true;
    sl_rpc_unsubscribe_all(c);
    sl_rpc_call_abandon_all(c);
    sl_account_close(&c->intake);
    sl_account_close(&c->answers);
    uv_close(&c->socket.handle, on_closed);
}

void sl_connection_parsed(sl_connection *c) {
    sl_rpc_server_schedule(c);
    free_if_unused(c);
}

static void resume_intake(sl_account *account) {
    sl_rpc_server_schedule(SL_CONTAINER_OF(account, sl_connection, intake));
}

/* The room is this connection's only during the call. */
static void resume_answers(sl_account *account) {
    sl_connection *c = SL_CONTAINER_OF(account, sl_connection, answers);
    take_backlog(c);
    sl_rpc_server_schedule(c);
}

void sl_connection_init(sl_connection *c, sl_rpc_server *server) {
    c->server = server;
    sl_socket_init(&c->socket, server->service->loop, &server->address);
    c->socket.handle.data = c;
    c->inbox.scanner = (sl_scanner){.kind = SL_RPC_REQUEST};
    sl_rpc_auth_begin(c);
    c->outbox = (sl_rpc_outbox){&c->socket.stream, on_sent};
    c->intake = (sl_account){&server->budget->intake, resume_intake};
    c->answers = (sl_account){&server->budget->answers, resume_answers};
    TAILQ_INIT(&c->open);
    TAILQ_INIT(&c->subscriptions);
}
