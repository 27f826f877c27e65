/* The server's inside. server.c drives libmicrohttpd from the loop; exchange.c takes a request's
 * bytes and sends its reply; steps.c brings it through its route and the service; guard.c decides
 * who may call. */
#pragma once

#include <microhttpd.h>

#include "io/http/body.h"
#include "io/http/linger.h"
#include "io/http/server.h"

typedef enum {
    SL_STEP_NONE, /* between requests */
    SL_STEP_RECEIVE,
    SL_STEP_READ,
    SL_STEP_CHOOSE,
    SL_STEP_BUILD,
    SL_STEP_SUBMIT,
    SL_STEP_WRITE,
    SL_STEP_SEND,
} sl_http_step;

/* A connection and its one open request. */
typedef struct sl_exchange {
    sl_http_server *server;
    struct MHD_Connection *connection;
    TAILQ_ENTRY(sl_exchange) link;
    sl_client client;
    sl_account intake, answers;
    bool unread; /* it was answered before the end of its body */

    /* The rest is zeroed after each request. */
    sl_http_step step; /* the next to take */
    sl_http_call call;
    sl_body body;
    const char *method, *path; /* libmicrohttpd's */
    const char *allowed;       /* the methods for a 405 */
    int64_t began_ns;          /* only while requests are logged */
    bool suspended;
    bool advancing; /* further up the stack */
    bool working;   /* a worker has the call, the body and the step */
    bool heavy;     /* its steps are too long for the loop */
    bool cancelled; /* while a worker had it */
    sl_request *submitted;
    sl_job job;
} sl_exchange;

struct sl_http_server {
    sl_http_settings settings;
    sl_address address;
    struct MHD_Daemon *daemon;
    sl_status complaint; /* libmicrohttpd's first */
    bool complained;     /* during this run of the daemon */
    sl_stats *stats;     /* these two are NULL while loading */
    sl_budget *budget;
    sl_http_counts counts;
    sl_client streams;
    TAILQ_HEAD(, sl_exchange) exchanges;
    sl_lingerers lingerers;

    uv_poll_t poll;
    uv_idle_t turn;    /* runs the daemon again before the loop next waits */
    uv_timer_t ticker; /* runs while any connection is open */
    int open_handles;

    bool draining;
    void (*closed)(void *context, size_t cut_off); /* set once it is closing */
    void *closed_context;
    int64_t deadline_ns;
    size_t cut_off;
};

/* server.c */

/* These do nothing if it is in that state already. Only libmicrohttpd's handler may suspend. */
void sl_exchange_suspend(sl_exchange *exchange);
void sl_exchange_resume(sl_exchange *exchange);

/* exchange.c */

/* libmicrohttpd's handler, for the headers, each piece of the body, and its end. */
enum MHD_Result sl_exchange_handle(sl_exchange *exchange, const char *method, const char *path,
                                   const char *data, size_t *size);
/* Its request is over, answered or not. It is not suspended. */
void sl_exchange_end(sl_exchange *exchange);

static inline const char *sl_exchange_header(const sl_exchange *exchange, const char *name) {
    return MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
}

/* steps.c */

/* Takes the steps that can be taken now; true if that leaves a reply to send. Otherwise it goes on
 * by itself, and resumes the exchange when there is one. */
bool sl_exchange_advance(sl_exchange *exchange);
/* Room has come for a suspended exchange. */
void sl_exchange_wake(sl_exchange *exchange);
/* Makes a suspended exchange fail as soon as it can. */
void sl_exchange_cancel(sl_exchange *exchange);

/* guard.c */

sl_code sl_exchange_admit(sl_exchange *exchange);
