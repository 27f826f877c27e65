/* The terminal view of a running server. */
#pragma once

#include "engine/status.h"

typedef struct {
    const char *address;  /* of the socket, or an http(s):// one */
    const char *token;    /* "" for none */
    const char *pipeline; /* may be NULL */
    bool live;            /* take over the terminal at standard output; else print one report */
} sl_top_settings;

/* Returns when the report is printed, or the user quits. A live view outlasts its server, and fails
 * only for wrong settings. The process must ignore SIGPIPE. */
sl_code sl_top_run(const sl_top_settings *settings, sl_status *st);
