/* A connection to NATS that comes back for ever. libnats blocks, so a thread of the link's makes
 * every call of it. These functions and the callbacks are for the loop's thread. A process has one
 * link at a time, and must ignore SIGPIPE. */
#pragma once

#include "engine/units.h"
#include "io/nats/message.h"

struct uv_loop_s;
typedef struct sl_nats_link sl_nats_link;

/* All but the first are files, or NULL. Secrets may also be in the environment. */
typedef struct {
    const char *url; /* or several, with commas */
    const char *credentials, *authority, *certificate, *key;
} sl_nats_access;

typedef struct sl_nats_listener {
    sl_text subject, queue; /* the second may be empty */
    /* It owns the message. */
    void (*take)(struct sl_nats_listener *listener, sl_nats_message *message);
    bool lasts; /* through sl_nats_link_hush */
} sl_nats_listener;

typedef struct {
    bool connected, hushed;
    uint64_t connections; /* made so far */
    int64_t max_payload;  /* of the last server */
    uint64_t sent, sent_bytes, received, received_bytes;
    uint64_t lost;        /* messages that could not be sent or kept */
    int64_t unsent_bytes; /* that wait for the link's thread */
    /* It has never connected, and gave up because the fault is not the network's. */
    sl_status failure;
} sl_nats_state;

typedef struct {
    struct uv_loop_s *loop;
    sl_nats_access access;
    sl_nats_listener *const *listeners;
    size_t listener_count;
    bool impatient; /* the first attempt to connect is the only one, unless it succeeds */
    /* After some messages were taken, or the state has changed. */
    void (*changed)(void *context);
    void *context;
} sl_nats_link_settings;

/* Starts connecting. Borrows what the settings point to. */
sl_code sl_nats_link_open(const sl_nats_link_settings *settings, sl_nats_link **out_link,
                          sl_status *st);
sl_nats_state sl_nats_link_state(sl_nats_link *link);
/* Takes the message; NULL counts as a lost one. Up to 8 MiB wait for a connection to come back. */
void sl_nats_link_send(sl_nats_link *link, sl_nats_message *message);
/* Ends the subscriptions. Once the state says so, all that the server had sent them was taken. */
void sl_nats_link_hush(sl_nats_link *link);
/* Sends what waits, which blocks for some seconds if the server hangs. No callback follows, and its
 * memory is freed when the loop next runs. Accepts NULL. */
void sl_nats_link_close(sl_nats_link *link);

/* Fails with SL_TOO_LARGE, and the way out, if NATS would not carry so many bytes of `what`. */
static inline sl_code sl_nats_check_size(sl_nats_link *link, const char *what, int64_t bytes,
                                         sl_status *st) {
    const int64_t limit = sl_nats_link_state(link).max_payload;
    if (bytes <= limit) return SL_OK;
    return sl_fail(st, SL_TOO_LARGE,
                   "the %s has %jd bytes, and the NATS server's max_payload is %jd; raise that, or "
                   "send fewer rows",
                   what, (intmax_t)bytes, (intmax_t)limit);
}
