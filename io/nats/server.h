/* A service's pipelines behind NATS: live requests, and JetStream's jobs. Every function is called
 * on the loop's thread. */
#pragma once

#include "engine/service.h"
#include "io/nats/link.h"
#include "io/net/limits.h"
#include "io/stats/stats.h"

typedef struct {
    sl_nats_access access;
    int partition, partitions; /* of streams; 0 of 0 if it takes none */
    sl_message_limits message;
    /* The most jobs of one source that it holds, and their bytes. Live requests get as many bytes.
     */
    int64_t share_jobs, share_bytes;
} sl_nats_settings;

typedef enum {
    SL_NATS_SERVING,
    SL_NATS_STOPPING, /* some requests are still to be submitted */
    SL_NATS_FINISHING,
    SL_NATS_FINISHED,
} sl_nats_phase;

typedef struct sl_nats_server sl_nats_server;

/* Starts connecting, and lends `stats` its figures. `changed` is called from the loop when the
 * phase has changed, or it has failed. Destroy *out_server after a failure too. */
sl_code sl_nats_server_start(sl_service *service, sl_stats *stats, const sl_nats_settings *settings,
                             void (*changed)(void *context), void *context,
                             sl_nats_server **out_server, sl_status *st);
/* Takes nothing new, but answers what it has been sent. Jobs that are not done after timeout_ns,
 * which a later call may replace, are given back. */
void sl_nats_server_stop(sl_nats_server *server, int64_t timeout_ns);
sl_nats_phase sl_nats_server_phase(const sl_nats_server *server);
/* Why it cannot connect and never will; else SL_OK. */
sl_code sl_nats_server_failure(const sl_nats_server *server, sl_status *st);
/* Once it has finished, or before the loop has run. Blocks as sl_nats_link_close does. Accepts
 * NULL. */
void sl_nats_server_destroy(sl_nats_server *server);
