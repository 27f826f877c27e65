/* The server's inside. server.c accepts connections and gives them turns and ticks; connection.c
 * moves one's bytes; call.c takes each of its requests from message to reply; subscribe.c sends it
 * the results that it has subscribed to; auth.c asks it for the token. */
#pragma once

#include "io/net/listener.h"
#include "io/rpc/inbox.h"
#include "io/rpc/outbox.h"
#include "io/rpc/server.h"
#include "io/rpc/topic.h"

enum { SL_RPC_TICK_MS = 100 };

typedef struct sl_rpc_call sl_rpc_call;

typedef struct sl_connection {
    sl_rpc_server *server;
    uint64_t number; /* from 1, in the order of their arrival */
    sl_socket socket;
    TAILQ_ENTRY(sl_connection) link, turn_link;
    bool wants_turn;
    bool stranger; /* it has yet to show the token */
    uint64_t arrived_ms;

    sl_rpc_inbox inbox;
    sl_bytes backlog; /* read while it could start no request; nothing more is read meanwhile */
    size_t backlog_at;
    sl_rpc_outbox outbox;
    sl_account intake, answers;

    sl_rpc_call *next; /* being parsed or waiting for room; later messages wait behind it */
    int64_t next_bytes;
    bool parsing; /* a worker has `next` */
    TAILQ_HEAD(sl_rpc_calls, sl_rpc_call)
    open; /* submitted, and their replies not yet in the outbox */
    int64_t open_count, open_bytes;
    sl_client client;
    struct sl_streams *streams; /* NULL while no open call has a stream */

    TAILQ_HEAD(, sl_subscription) subscriptions;
    int64_t notifying_bytes; /* of notifications, in the write that is under way */

    bool reading;
    bool discarding; /* it takes no more requests, and reads only to find the end */
    bool input_ended, output_ended;
    bool closing, socket_closed;
    uv_shutdown_t shutdown;

    bool heard, wrote; /* since the last tick */
    int64_t undelivered, stalled_ms;
} sl_connection;

struct sl_rpc_server {
    sl_service *service;
    sl_budget *budget;
    sl_stats *stats;
    const sl_token_guard *guard;
    sl_rpc_limits limits;

    sl_address address;
    sl_listener listener;
    bool listening;

    TAILQ_HEAD(, sl_connection) connections, turns;
    uv_idle_t turn;      /* runs before the loop next waits, if a connection wants it */
    uv_timer_t ticker;   /* runs only while some connection is busy */
    uv_timer_t deadline; /* of closing */
    int open_handles;

    sl_socket_counts counts;
    uint64_t next_warning_ms;

    void (*closed)(void *context, size_t cut_off); /* set once it is closing */
    void *closed_context;
    int64_t closing_ms;
    size_t cut_off;

    char scratch[SL_READ_BYTES]; /* every connection reads here */

    int64_t subscription_count;
    size_t topic_count;
    sl_topic topics[]; /* as the service's pipelines */
};

/* server.c */

/* Asks for sl_connection_turn before the loop next waits. */
void sl_rpc_server_schedule(sl_connection *connection);
/* Takes a closed connection off the server and frees it. */
void sl_rpc_server_forget(sl_connection *connection);
/* Logs at most one line a second, so that clients cannot fill the log. */
void sl_rpc_server_warn(sl_rpc_server *server, const char *text);

/* connection.c */

/* Prepares a zeroed connection, up to the socket that the server accepts into. */
void sl_connection_init(sl_connection *connection, sl_rpc_server *server);
/* Does all that can be done now: starts requests, writes replies, and ends it if it is over. */
void sl_connection_turn(sl_connection *connection);
/* Called every SL_RPC_TICK_MS; returns whether it needs further ticks. */
bool sl_connection_tick(sl_connection *connection);
/* Closes it at once and abandons its requests. Not from inside a reply. */
void sl_connection_close(sl_connection *connection);
/* Brings its accounts up to date. */
void sl_connection_settle(sl_connection *connection);
/* A worker has finished with `next`. */
void sl_connection_parsed(sl_connection *connection);

/* call.c */

/* Acts on the message that the inbox just gave: answers it, or makes it `next`. */
void sl_rpc_call_begin(sl_connection *connection, sl_string message);
/* Answers the inbox's current message, whose id must be known, with an error. */
void sl_rpc_call_refuse(sl_connection *connection, const sl_status *failure);
/* Submits `next`, if it is parsed and there is room for its answer. */
void sl_rpc_call_submit_next(sl_connection *connection);
/* Of a closing connection: ends every call but one that a worker has. */
void sl_rpc_call_abandon_all(sl_connection *connection);

/* subscribe.c */

/* `pipeline` is an index in the service. Doing either twice changes nothing. */
sl_code sl_rpc_subscribe(sl_connection *connection, size_t pipeline, sl_status *st);
void sl_rpc_unsubscribe(sl_connection *connection, size_t pipeline);
void sl_rpc_unsubscribe_all(sl_connection *connection);
/* Puts one write's worth of waiting results into the outbox, and returns how many bytes. */
int64_t sl_rpc_notify(sl_connection *connection);

/* auth.c */

/* Makes a new connection a stranger, if the server has a token. Its messages must then be small. */
void sl_rpc_auth_begin(sl_connection *connection);
/* Between two messages. A wrong token changes nothing. */
sl_code sl_rpc_auth_offer(sl_connection *connection, sl_string token, sl_status *st);
/* The failure of any message of a stranger's but `auth`. */
sl_code sl_rpc_auth_demand(sl_status *st);
/* Whether it has been a stranger for as long as a client may stall. */
bool sl_rpc_auth_overdue(const sl_connection *connection);

/* methods.c */

/* The result of a method other than `infer`. `parameters` is the first of them, in a scanned
 * message. */
sl_code sl_rpc_answer(sl_connection *connection, sl_string method, const char *parameters,
                      uint64_t parameter_count, sl_buffer **out_result, sl_status *st);
