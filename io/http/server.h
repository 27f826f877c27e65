/* The HTTP server. Every function is called on the loop's thread. The process must ignore SIGPIPE.
 */
#pragma once

#include "io/net/address.h"
#include "io/net/budget.h"
#include "io/net/limits.h"
#include "io/net/token.h"
#include "io/stats/stats.h"

/* Every number is above 0. Pointers are borrowed for the server's life. */
typedef struct {
    sl_message_limits body;
    int64_t max_header_bytes, max_connections;
    int64_t idle_ns; /* rounded up to whole seconds */
    const sl_token_guard *guard;
    sl_words hosts;                /* names that it answers to without a token, beside local ones */
    const char *certificate, *key; /* paths of PEM files; both or neither */
} sl_http_settings;

typedef struct sl_http_server sl_http_server;

/* Serves `listener`, a socket that listens on `address` and that it takes. Until it is attached it
 * answers only the health routes. */
sl_code sl_http_server_create(uv_loop_t *loop, int listener, const sl_address *address,
                              const sl_http_settings *settings, sl_http_server **out_server,
                              sl_status *st);
/* Makes it ready, and adds its counts to `stats`. Both must outlive the server. */
void sl_http_server_attach(sl_http_server *server, sl_stats *stats, sl_budget *budget);
/* From now on it is not ready, and ends each connection after its reply. */
void sl_http_server_drain(sl_http_server *server);
/* Ends once every request has its reply, or after timeout_ns, which a later call may replace. Then,
 * from the loop, it frees the server and calls `closed` with how many replies the timeout cost. */
void sl_http_server_close(sl_http_server *server, int64_t timeout_ns,
                          void (*closed)(void *context, size_t cut_off), void *context);

/* Gives a text model the hidden input and output that the text routes' options need. It is called
 * before planning; false without memory. */
bool sl_http_amend_graph(sl_graph *graph);
