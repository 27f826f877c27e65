/* What a route is: one sl_route, and a line in routes.c's table. */
#pragma once

#include <jansson.h>

#include "engine/service.h"
#include "formats/data/page.h"
#include "io/net/limits.h"
#include "io/stats/stats.h"

typedef struct sl_route sl_route;
typedef struct sl_http_call sl_http_call;

/* How a protocol reports failure. */
typedef struct {
    unsigned invalid, unsupported, overloaded; /* statuses, where protocols differ */
    void (*write_error)(sl_http_call *call);   /* its status is set */
} sl_dialect;

/* One request, as its route sees it. One thread has it at a time. */
struct sl_http_call {
    const sl_route *route;
    const sl_message_limits *limits;
    sl_region region;
    void *notes; /* the route's own: notes_size bytes, zeroed */

    /* For the loop only. The service is NULL while the server is loading. */
    sl_service *service;
    const sl_stats *stats;
    bool ready;         /* neither loading nor draining */
    sl_client *streams; /* whose keys every connection shares */

    sl_string name; /* what stood for the pattern's star */
    json_t *json;   /* an object, if the route reads a body */
    int64_t json_bytes;
    sl_string binary; /* what follows it in the body */
    bool keeps_json;  /* for `write`; otherwise both end when `build` has returned */

    sl_plan *plan;       /* set by `choose`, borrowed */
    int64_t reply_bound; /* likewise, where the reply can be large though nothing is run */
    bool laborious;      /* likewise, where a small body means much work for `build` */
    sl_request *request; /* for that plan, during `build` */
    sl_tensor *outputs;  /* as the plan's, during `write` */
    bool packs;          /* they will be written as bytes, not as digits */

    sl_status failure;
    const char *field; /* static: the one that the failure is about, or NULL */
    unsigned status;   /* 0 leaves it to the dialect, or 200 */
    sl_page reply;
    sl_string page_file;      /* static: one of the dashboard's, which is sent in its place */
    const char *content_type; /* NULL for JSON */
    size_t reply_json_bytes;  /* if tensors follow the JSON; else 0 */
};

enum {
    SL_ROUTE_POST = 1 << 0,   /* else GET, and HEAD */
    SL_ROUTE_BODY = 1 << 1,   /* reads a JSON object */
    SL_ROUTE_BINARY = 1 << 2, /* which bytes may follow */
    SL_ROUTE_PUBLIC = 1 << 3, /* tells no secret: it needs no token, and answers while loading */
    SL_ROUTE_FILE = 1 << 4,   /* with SL_ROUTE_BODY: all of it is bytes, and there is no JSON */
};

/* A route without `choose` is written on the loop at once. Each step fails through call->failure.
 */
struct sl_route {
    const sl_dialect *dialect;
    unsigned flags;
    size_t notes_size;
    /* On the loop: sets the plan. The other steps then run on a worker if the request is large. */
    sl_code (*choose)(sl_http_call *call);
    sl_code (*build)(sl_http_call *call); /* optional: fills the request, which is then run */
    sl_code (*write)(sl_http_call *call);
};

#define sl_call_fail(call, code, ...) sl_fail(&(call)->failure, code, __VA_ARGS__)
/* The same with a status of its own. */
#define sl_call_refuse(call, http_status, code, ...)                                               \
    ((call)->status = (http_status), sl_call_fail(call, code, __VA_ARGS__))

/* exchange.c: the value of that argument of the URL, or NULL. For the loop. */
const char *sl_call_argument(sl_http_call *call, const char *name);

/* dialects.c */
extern const sl_dialect sl_dialect_oip, sl_dialect_openai, sl_dialect_tei;
/* Replaces the reply by the failure, in the route's dialect. */
void sl_call_write_error(sl_http_call *call);

/* routes.c: sets the call's route and name. A failure leaves a route that has only a dialect, and
 * for a wrong method the right ones in *out_allowed. */
sl_code sl_route_find(sl_http_call *call, const char *method, const char *path,
                      const char **out_allowed);
/* The plan that goes by that name, or by the hub's ORG/NAME. */
sl_code sl_call_find_plan(sl_http_call *call, sl_string name, sl_plan **out_plan);
