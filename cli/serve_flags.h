/* The flags of `sluice serve`. */
#pragma once

#include "cli/command.h"
#include "io/http/server.h"
#include "io/nats/server.h"
#include "io/rpc/server.h"

#define SL_DEFAULT_HTTP "127.0.0.1:7401"

typedef struct {
    const char *listen, *token_file;
    const char *http; /* NULL for the default, which may be in use */
    int64_t drain_ns;
    sl_rpc_limits limits;
    sl_http_settings web; /* those of its fields that the socket does not share */
    sl_nats_access nats;
    const char *partition;
} sl_serve_settings;

extern const sl_flag sl_serve_flags[];

/* Returns the exit status. */
int sl_serve_check_settings(const sl_serve_settings *settings);
/* Of settings that have passed that. */
sl_nats_settings sl_serve_nats_settings(const sl_serve_settings *settings);
