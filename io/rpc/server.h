/* The MessagePack-RPC server. Every function is called on the loop's thread. The process must
 * ignore SIGPIPE. */
#pragma once

#include "engine/service.h"
#include "io/net/address.h"
#include "io/net/budget.h"
#include "io/net/token.h"
#include "io/rpc/scan.h"
#include "io/stats/stats.h"

/* Every field is above 0. */
typedef struct {
    sl_message_limits message;
    int64_t max_connections;
    /* One connection's share: while it has this many requests open, or this many bytes in them and
     * in unsent replies, it gets no further request. */
    int64_t share_requests, share_bytes;
    /* How long a client may leave a message unfinished, or replies unread, without progress. */
    int64_t stall_ns;
    /* How far a subscriber may fall behind before it loses results. This one may be 0. */
    int64_t subscriber_bytes;
} sl_rpc_limits;

typedef struct sl_rpc_server sl_rpc_server;

/* All but the limits must outlive the server. It is the service's observer while it has
 * subscribers, and lends `stats` its own figures for as long as it lives. NULL without memory. */
sl_rpc_server *sl_rpc_server_create(sl_service *service, sl_budget *budget, sl_stats *stats,
                                    const sl_token_guard *guard, const sl_rpc_limits *limits);

/* At most once. Replaces port 0 in *address by the real one. */
sl_code sl_rpc_server_listen(sl_rpc_server *server, sl_address *address, sl_status *st);
/* Refuses new connections, and goes on serving those that it has. */
void sl_rpc_server_stop_listening(sl_rpc_server *server);

/* Ends each connection once it has all its replies, or after timeout_ns, which a later call may
 * replace. Then, from the loop, it frees the server and calls `closed` with how many connections
 * the timeout cost a reply. */
void sl_rpc_server_close(sl_rpc_server *server, int64_t timeout_ns,
                         void (*closed)(void *context, size_t cut_off), void *context);
