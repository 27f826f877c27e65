#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "engine/log.h"
#include "io/http/exchange.h"

enum {
    TICK_MS = 100,
    /* A connection's memory holds the request's headers, the reply's, and the buffer for reading.
     * All of it is zeroed after each request.
     */
    BUFFER_BYTES = 8 << 10,
    LONGEST_IDLE_S = 1 << 20,
};

static void stop_if_over(sl_http_server *server);
static void on_turn(uv_idle_t *turn);
static void on_events(uv_poll_t *poll, int status, int events);
static void start_ticking(sl_http_server *server);

/* The daemon is then run only at each tick. */
static bool is_resting(const sl_http_server *server) {
    return !uv_is_active((const uv_handle_t *)&server->poll);
}

/* Out of descriptors, libmicrohttpd waits for one of its connections to close. If it has none, it
 * leaves the listener ready, and the loop would spin. */
static void set_resting(sl_http_server *server, bool resting) {
    if (resting == is_resting(server)) return;
    if (!resting) {
        uv_poll_start(&server->poll, UV_READABLE, on_events);
        return;
    }
    sl_log(SL_LOG_WARNING, "cannot accept an HTTP connection; it waits for a file descriptor");
    uv_poll_stop(&server->poll);
    start_ticking(server);
}

static void run_daemon(sl_http_server *server) {
    MHD_UNSIGNED_LONG_LONG timeout_ms;
    const sl_http_counts before = server->counts;
    uv_idle_stop(&server->turn);
    server->complained = false;
    MHD_run(server->daemon);
    set_resting(server,
                server->complained && !before.open && server->counts.accepted == before.accepted);
    /* It reads once per run, and its sockets are edge-triggered: only this tells of more. */
    if (MHD_get_timeout(server->daemon, &timeout_ms) == MHD_YES && timeout_ms == 0)
        uv_idle_start(&server->turn, on_turn);
    if (server->closed) stop_if_over(server);
}

static void on_turn(uv_idle_t *turn) { run_daemon(turn->data); }

static void on_events(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    run_daemon(poll->data);
}

void sl_exchange_suspend(sl_exchange *exchange) {
    if (!exchange->suspended) MHD_suspend_connection(exchange->connection);
    exchange->suspended = true;
}

void sl_exchange_resume(sl_exchange *exchange) {
    if (!exchange->suspended) return;
    exchange->suspended = false;
    MHD_resume_connection(exchange->connection);
    uv_idle_start(&exchange->server->turn, on_turn);
}

static int socket_of(struct MHD_Connection *connection) {
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

/* libmicrohttpd does not watch a suspended connection. */
static bool has_left(const sl_exchange *exchange) {
    return poll(&(struct pollfd){socket_of(exchange->connection), POLLRDHUP}, 1, 0) > 0;
}

static void on_tick(uv_timer_t *ticker) {
    sl_http_server *server = ticker->data;
    sl_exchange *exchange;
    TAILQ_FOREACH(exchange, &server->exchanges, link) {
        if (exchange->suspended && has_left(exchange)) sl_exchange_cancel(exchange);
    }
    sl_lingerers_expire(&server->lingerers, false);
    if (!server->closed && !is_resting(server) && !server->counts.open && !server->lingerers.count)
        uv_timer_stop(ticker);
    run_daemon(server);
}

static void start_ticking(sl_http_server *server) {
    if (!uv_is_active((uv_handle_t *)&server->ticker))
        uv_timer_start(&server->ticker, on_tick, TICK_MS, TICK_MS);
}

static sl_exchange *open_exchange(sl_http_server *server, struct MHD_Connection *connection) {
    sl_exchange *exchange = sl_calloc(1, sizeof *exchange);
    if (!exchange) return NULL;
    exchange->server = server;
    exchange->connection = connection;
    TAILQ_INSERT_TAIL(&server->exchanges, exchange, link);
    server->counts.open++;
    server->counts.accepted++;
    start_ticking(server);
    return exchange;
}

static void close_exchange(sl_exchange *exchange) {
    sl_http_server *server = exchange->server;
    sl_linger(&server->lingerers, socket_of(exchange->connection), exchange->unread);
    sl_exchange_end(exchange);
    TAILQ_REMOVE(&server->exchanges, exchange, link);
    server->counts.open--;
    sl_free(exchange);
}

static void on_connection(void *server, struct MHD_Connection *connection, void **exchange,
                          enum MHD_ConnectionNotificationCode event) {
    if (event == MHD_CONNECTION_NOTIFY_STARTED)
        *exchange = open_exchange(server, connection);
    else if (*exchange)
        close_exchange(*exchange);
}

static enum MHD_Result on_request(void *server, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *data,
                                  size_t *size, void **exchange) {
    (void)server, (void)version;
    if (!*exchange)
        *exchange =
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    return *exchange ? sl_exchange_handle(*exchange, method, path, data, size) : MHD_NO;
}

static void on_completed(void *context, struct MHD_Connection *connection, void **exchange,
                         enum MHD_RequestTerminationCode why) {
    (void)connection;
    sl_http_server *server = context;
    server->counts.timed_out += why == MHD_REQUEST_TERMINATED_TIMEOUT_REACHED;
    if (*exchange) sl_exchange_end(*exchange);
    *exchange = NULL;
}

static void SL_PRINTF(2, 0) on_complaint(void *context, const char *format, va_list arguments) {
    sl_http_server *server = context;
    char text[200];
    vsnprintf(text, sizeof text, format, arguments);
    text[strcspn(text, "\n")] = '\0';
    if (server->complaint.code == SL_OK) sl_status_set(&server->complaint, SL_IO, "%s", text);
    server->complained = true;
    sl_log(SL_LOG_DEBUG, "HTTP: %s", text);
}

/* The caller frees *out_text with the C library's free, even after a failure. */
static sl_code read_pem(const char *path, char **out_text, sl_status *st) {
    FILE *file = fopen(path, "rbe");
    bool read = file && getdelim(out_text, &(size_t){0}, '\0', file) > 0;
    const char *why = !file || ferror(file) ? strerror(errno) : "it is empty";
    if (file) fclose(file);
    return read ? SL_OK : sl_fail(st, SL_INVALID_INPUT, "cannot read %s: %s", path, why);
}

static sl_code start_daemon(sl_http_server *server, int listener, char *certificate, char *key,
                            sl_status *st) {
    const sl_http_settings *settings = &server->settings;
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, listener},
        {MHD_OPTION_CONNECTION_LIMIT, SL_MIN(settings->max_connections, INT32_MAX)},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, settings->max_header_bytes + BUFFER_BYTES},
        {MHD_OPTION_CONNECTION_TIMEOUT,
         SL_MIN((settings->idle_ns - 1) / 1000000000 + 1, LONGEST_IDLE_S)},
        {MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1},
        {key ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END, 0, key},
        {MHD_OPTION_HTTPS_MEM_CERT, 0, certificate},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"},
        {MHD_OPTION_END},
    };
    unsigned flags =
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | MHD_USE_ERROR_LOG | (key ? MHD_USE_TLS : 0);
    server->daemon = MHD_start_daemon(
        flags, 0, NULL, NULL, on_request, server, MHD_OPTION_EXTERNAL_LOGGER, on_complaint, server,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server, MHD_OPTION_NOTIFY_COMPLETED,
        on_completed, server, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    if (server->daemon) return SL_OK;
    if (!key) return sl_fail(st, SL_IO, "cannot start the HTTP server: %s", server->complaint.text);
    return sl_fail(st, SL_INVALID_INPUT,
                   "cannot serve TLS from %s and %s; expected a certificate and its unencrypted "
                   "key, as PEM: %s",
                   settings->certificate, settings->key, server->complaint.text);
}

static sl_code start(sl_http_server *server, uv_loop_t *loop, int listener, sl_status *st) {
    const sl_http_settings *settings = &server->settings;
    char *certificate = NULL, *key = NULL;
    sl_code code = settings->key ? read_pem(settings->certificate, &certificate, st) : SL_OK;
    if (code == SL_OK && settings->key) code = read_pem(settings->key, &key, st);
    if (code == SL_OK)
        code = start_daemon(server, listener, certificate, key, st);
    else
        close(listener);
    free(certificate);
    free(key);
    SL_TRY(code);
    int error =
        uv_poll_init(loop, &server->poll,
                     MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd);
    if (!error) return SL_OK;
    MHD_stop_daemon(server->daemon);
    return sl_fail(st, SL_IO, "cannot start the HTTP server: %s", uv_strerror(error));
}

sl_code sl_http_server_create(uv_loop_t *loop, int listener, const sl_address *address,
                              const sl_http_settings *settings, sl_http_server **out_server,
                              sl_status *st) {
    sl_http_server *server = sl_calloc(1, sizeof *server);
    if (!server) return sl_no_memory(st);
    server->settings = *settings;
    server->address = *address;
    server->lingerers = (sl_lingerers){loop, settings->max_connections};
    TAILQ_INIT(&server->exchanges);
    if (start(server, loop, listener, st) != SL_OK) {
        sl_address_remove(address);
        sl_free(server);
        return st->code;
    }
    uv_idle_init(loop, &server->turn);
    uv_timer_init(loop, &server->ticker);
    server->poll.data = server->turn.data = server->ticker.data = server;
    server->open_handles = 3;
    uv_poll_start(&server->poll, UV_READABLE, on_events);
    *out_server = server;
    return SL_OK;
}

void sl_http_server_attach(sl_http_server *server, sl_stats *stats, sl_budget *budget) {
    server->stats = stats;
    server->budget = budget;
    stats->http = &server->counts;
}

void sl_http_server_drain(sl_http_server *server) { server->draining = true; }

static void on_handle_closed(uv_handle_t *handle) {
    sl_http_server *server = handle->data;
    if (--server->open_handles > 0) return;
    if (server->stats) server->stats->http = NULL;
    server->closed(server->closed_context, server->cut_off);
    sl_free(server);
}

static void stop(sl_http_server *server) {
    uv_close((uv_handle_t *)&server->poll, on_handle_closed);
    uv_close((uv_handle_t *)&server->turn, on_handle_closed);
    uv_close((uv_handle_t *)&server->ticker, on_handle_closed);
    sl_address_remove(&server->address);
    MHD_stop_daemon(server->daemon);
    server->daemon = NULL;
    sl_lingerers_expire(&server->lingerers, true);
    if (server->stats) server->stats->service->forget(server->stats->service, &server->streams);
}

/* The daemon cannot be stopped while a connection is suspended, or resumed and not run since. */
static void stop_if_over(sl_http_server *server) {
    bool late = sl_now_ns() >= server->deadline_ns, held = false;
    size_t open = 0;
    sl_exchange *exchange;
    TAILQ_FOREACH(exchange, &server->exchanges, link) {
        open += exchange->step != SL_STEP_NONE;
        held |= exchange->suspended;
        if (late && exchange->suspended) sl_exchange_cancel(exchange);
    }
    if (late) server->cut_off = SL_MAX(server->cut_off, open);
    if (late ? !held : open == 0 && server->lingerers.count == 0) stop(server);
}

void sl_http_server_close(sl_http_server *server, int64_t timeout_ns,
                          void (*closed)(void *context, size_t cut_off), void *context) {
    if (!server->daemon) return;
    server->draining = true;
    server->closed = closed;
    server->closed_context = context;
    server->deadline_ns = sl_dim_add(NULL, sl_now_ns(), timeout_ns);
    start_ticking(server);
    uv_idle_start(&server->turn, on_turn);
}
