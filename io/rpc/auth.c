/* The token. Until a connection has shown it, it is a stranger. */
#include "io/rpc/connection.h"

/* Enough for `auth` with the longest token. */
static const sl_message_limits stranger_limits = {
    .max_bytes = SL_MAX_TOKEN_BYTES + 64, .max_values = 16, .max_nesting = 2};

static void set_stranger(sl_connection *connection, bool stranger) {
    connection->stranger = stranger;
    connection->inbox.scanner.limits =
        stranger ? &stranger_limits : &connection->server->limits.message;
}

void sl_rpc_auth_begin(sl_connection *connection) {
    set_stranger(connection, connection->server->guard->set);
    connection->arrived_ms = uv_now(connection->server->service->loop);
}

sl_code sl_rpc_auth_offer(sl_connection *connection, sl_string token, sl_status *st) {
    sl_rpc_server *server = connection->server;
    if (!sl_token_guard_admits(server->guard, token)) {
        server->counts.wrong_tokens++;
        sl_rpc_server_warn(server, "a connection has shown a wrong token");
        return sl_fail(st, SL_UNAUTHENTICATED, "the token is wrong");
    }
    set_stranger(connection, false);
    return SL_OK;
}

sl_code sl_rpc_auth_demand(sl_status *st) {
    return sl_fail(
        st, SL_UNAUTHENTICATED,
        "this server needs a token, which a connection shows first with the method 'auth'");
}

bool sl_rpc_auth_overdue(const sl_connection *connection) {
    const sl_rpc_server *server = connection->server;
    int64_t waited_ms = (int64_t)(uv_now(server->service->loop) - connection->arrived_ms);
    return connection->stranger && waited_ms * 1000000 >= server->limits.stall_ns;
}
