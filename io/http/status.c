/* The routes that tell how the server is. */
#include <math.h>
#include <stdlib.h>

#include "io/http/route.h"

static sl_code write_live(sl_http_call *call) {
    (void)call;
    return SL_OK;
}

static sl_code write_ready(sl_http_call *call) {
    if (call->ready) return SL_OK;
    return sl_call_fail(call, SL_UNAVAILABLE, "the server is %s",
                        call->service ? "shutting down" : "loading");
}

static sl_code write_stats(sl_http_call *call) {
    const char *since = sl_call_argument(call, "since");
    char *end = NULL;
    double since_s = since ? strtod(since, &end) : 0;
    if (since && (end == since || *end || !isfinite(since_s)))
        return sl_call_fail(call, SL_INVALID_INPUT,
                            "'since' must be an uptime in seconds, not '%.40s'", since);
    sl_stats_write(sl_stats_describe(call->stats, since ? &since_s : NULL), &call->reply);
    return SL_OK;
}

static sl_code write_plans(sl_http_call *call) {
    sl_stats_write(sl_stats_describe_plans(call->stats), &call->reply);
    return SL_OK;
}

static sl_code write_metrics(sl_http_call *call) {
    call->content_type = "text/plain; version=0.0.4; charset=utf-8";
    sl_stats_write_metrics(call->stats, &call->reply);
    return SL_OK;
}

const sl_route sl_route_live = {&sl_dialect_oip, SL_ROUTE_PUBLIC, .write = write_live};
const sl_route sl_route_ready = {&sl_dialect_tei, SL_ROUTE_PUBLIC, .write = write_ready};
const sl_route sl_route_stats = {&sl_dialect_tei, .write = write_stats};
const sl_route sl_route_plans = {&sl_dialect_tei, .write = write_plans};
const sl_route sl_route_metrics = {&sl_dialect_tei, .write = write_metrics};
