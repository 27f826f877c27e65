/* Runs the sources and sinks of a service's pipelines. Each reads or writes on a thread of its own,
 * and rows count against their source's window until every sink has written them, so nothing waits
 * on the loop and memory is bounded. Every function is called on the loop's thread. */
#pragma once

#include "engine/service.h"

typedef struct sl_endpoints sl_endpoints;

/* Opens the files and starts reading. `cores` is how many the service computes on. `ended` is
 * called once from the loop, when all sources have ended and their results are written or given up.
 * Destroy *out_endpoints after a failure too. */
sl_code sl_endpoints_start(sl_service *service, int cores, void (*ended)(void *context),
                           void *context, sl_endpoints **out_endpoints, sl_status *st);
/* Stops reading. Rows that are not written after timeout_ns, which a later call may replace, are
 * given up. */
void sl_endpoints_stop(sl_endpoints *endpoints, int64_t timeout_ns);
/* Whether a source or a sink has failed, or rows were given up. That has been logged. */
bool sl_endpoints_failed(const sl_endpoints *endpoints);
/* Before the service ends. Its memory is freed when the loop next runs. Accepts NULL. */
void sl_endpoints_destroy(sl_endpoints *endpoints);
