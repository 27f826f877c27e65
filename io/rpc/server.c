#include <inttypes.h>
#include <unistd.h>

#include "engine/log.h"
#include "io/rpc/connection.h"

enum {
    /* One connection's share is at most this part of the pool, so that a few cannot fill it. */
    LEAST_SHARES = 4,
    WARNING_INTERVAL_MS = 1000,
};

void sl_rpc_server_warn(sl_rpc_server *server, const char *text) {
    uint64_t now_ms = uv_now(server->service->loop);
    if (now_ms < server->next_warning_ms) return;
    server->next_warning_ms = now_ms + WARNING_INTERVAL_MS;
    sl_log(SL_LOG_WARNING, "%s", text);
}

static void on_tick(uv_timer_t *ticker) {
    sl_rpc_server *server = ticker->data;
    if (server->closed) server->closing_ms += SL_RPC_TICK_MS;
    bool busy = server->closed != NULL;
    sl_connection *connection;
    TAILQ_FOREACH(connection, &server->connections, link) busy |= sl_connection_tick(connection);
    if (!busy) uv_timer_stop(ticker);
}

static void start_ticking(sl_rpc_server *server) {
    if (!uv_is_active((uv_handle_t *)&server->ticker))
        uv_timer_start(&server->ticker, on_tick, SL_RPC_TICK_MS, SL_RPC_TICK_MS);
}

static void cancel_turn(sl_connection *connection) {
    if (connection->wants_turn) TAILQ_REMOVE(&connection->server->turns, connection, turn_link);
    connection->wants_turn = false;
}

static void on_turn(uv_idle_t *turn) {
    sl_rpc_server *server = turn->data;
    while (!TAILQ_EMPTY(&server->turns)) {
        sl_connection *connection = TAILQ_FIRST(&server->turns);
        cancel_turn(connection);
        sl_connection_turn(connection);
    }
    uv_idle_stop(turn);
    start_ticking(server);
}

void sl_rpc_server_schedule(sl_connection *connection) {
    if (connection->wants_turn || connection->closing) return;
    connection->wants_turn = true;
    TAILQ_INSERT_TAIL(&connection->server->turns, connection, turn_link);
    uv_idle_start(&connection->server->turn, on_turn);
}

static void on_accepted(sl_listener *listener, int fd) {
    sl_rpc_server *server = SL_CONTAINER_OF(listener, sl_rpc_server, listener);
    sl_connection *connection = fd >= 0 ? sl_calloc(1, sizeof *connection) : NULL;
    if (!connection) {
        sl_text text = {""};
        sl_text_append(&text, "cannot accept a connection: %s",
                       uv_strerror(fd < 0 ? fd : UV_ENOMEM));
        sl_rpc_server_warn(server, text.text);
        if (fd >= 0) close(fd);
        return;
    }
    sl_connection_init(connection, server);
    TAILQ_INSERT_TAIL(&server->connections, connection, link);
    bool fits = ++server->counts.open <= (uint64_t)server->limits.max_connections;
    if (sl_socket_adopt(&connection->socket, fd) && fits) {
        connection->number = ++server->counts.accepted;
        sl_log(SL_LOG_DEBUG, "socket connection %" PRIu64 " opened", connection->number);
        sl_rpc_server_schedule(connection);
        return;
    }
    server->counts.refused++;
    if (!fits) sl_rpc_server_warn(server, "refusing a connection: the limit is reached");
    sl_connection_close(connection);
}

static sl_subscriber_counts count_subscribers(const sl_socket_counts *counts, size_t pipeline) {
    const sl_topic *topic = &SL_CONTAINER_OF(counts, sl_rpc_server, counts)->topics[pipeline];
    return (sl_subscriber_counts){topic->subscriber_count, topic->sent, topic->lost,
                                  (uint64_t)topic->bytes};
}

sl_rpc_server *sl_rpc_server_create(sl_service *service, sl_budget *budget, sl_stats *stats,
                                    const sl_token_guard *guard, const sl_rpc_limits *limits) {
    size_t pipelines = sl_service_count(service);
    sl_rpc_server *server = sl_calloc(1, sizeof *server + pipelines * sizeof(sl_topic));
    if (!server) return NULL;
    server->topic_count = pipelines;
    server->service = service;
    server->budget = budget;
    server->guard = guard;
    server->stats = stats;
    server->counts.subscribers = count_subscribers;
    stats->socket = &server->counts;
    server->limits = *limits;
    server->limits.share_bytes =
        SL_MIN(limits->share_bytes, budget->answers.limit / LEAST_SHARES + 1);
    server->limits.subscriber_bytes =
        SL_MIN(limits->subscriber_bytes, budget->answers.limit / LEAST_SHARES);
    for (size_t i = 0; i < pipelines; i++)
        server->topics[i].limit_bytes = server->limits.subscriber_bytes;
    TAILQ_INIT(&server->connections);
    TAILQ_INIT(&server->turns);
    uv_idle_init(service->loop, &server->turn);
    uv_timer_init(service->loop, &server->ticker);
    uv_timer_init(service->loop, &server->deadline);
    server->turn.data = server->ticker.data = server->deadline.data = server;
    server->open_handles = 3;
    return server;
}

static void count_closed(sl_rpc_server *server) {
    if (--server->open_handles > 0) return;
    server->stats->socket = NULL;
    server->closed(server->closed_context, server->cut_off);
    sl_free(server);
}

static void on_handle_closed(uv_handle_t *handle) { count_closed(handle->data); }

static void on_listener_closed(sl_listener *listener) {
    count_closed(SL_CONTAINER_OF(listener, sl_rpc_server, listener));
}

sl_code sl_rpc_server_listen(sl_rpc_server *server, sl_address *address, sl_status *st) {
    int fd;
    SL_TRY(sl_address_listen(address, &fd, st));
    server->address = *address;
    server->listener = (sl_listener){on_accepted, on_listener_closed};
    const int error = sl_listener_open(&server->listener, server->service->loop, fd);
    server->listening = !error;
    server->open_handles += !error;
    if (!error) return SL_OK;
    sl_address_remove(address);
    return sl_fail(st, SL_IO, "cannot listen on %s: %s", sl_address_text(address).text,
                   uv_strerror(error));
}

void sl_rpc_server_stop_listening(sl_rpc_server *server) {
    if (!server->listening) return;
    server->listening = false;
    sl_address_remove(&server->address);
    sl_listener_close(&server->listener);
}

static bool is_ending(const sl_rpc_server *server) {
    return uv_is_closing((const uv_handle_t *)&server->turn);
}

static void end_if_empty(sl_rpc_server *server) {
    if (!server->closed || server->counts.open > 0) return;
    uv_close((uv_handle_t *)&server->turn, on_handle_closed);
    uv_close((uv_handle_t *)&server->ticker, on_handle_closed);
    uv_close((uv_handle_t *)&server->deadline, on_handle_closed);
}

void sl_rpc_server_forget(sl_connection *connection) {
    sl_rpc_server *server = connection->server;
    if (connection->number)
        sl_log(SL_LOG_DEBUG, "socket connection %" PRIu64 " closed", connection->number);
    cancel_turn(connection);
    TAILQ_REMOVE(&server->connections, connection, link);
    sl_free(connection);
    server->counts.open--;
    end_if_empty(server);
}

static void on_deadline(uv_timer_t *deadline) {
    sl_rpc_server *server = deadline->data;
    sl_connection *connection;
    TAILQ_FOREACH(connection, &server->connections, link) {
        bool owed = connection->open_count > 0 || sl_rpc_outbox_size(&connection->outbox) > 0;
        server->cut_off += owed && !connection->closing;
        sl_connection_close(connection);
    }
}

void sl_rpc_server_close(sl_rpc_server *server, int64_t timeout_ns,
                         void (*closed)(void *context, size_t cut_off), void *context) {
    if (is_ending(server)) return;
    server->closed = closed;
    server->closed_context = context;
    sl_rpc_server_stop_listening(server);
    start_ticking(server);
    uv_timer_start(&server->deadline, on_deadline, (uint64_t)timeout_ns / 1000000, 0);
    end_if_empty(server);
}
