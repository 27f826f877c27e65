/* A request's body, from its bytes to JSON. Any thread may call these. */
#pragma once

#include "io/http/route.h"
#include "io/net/bytes.h"

enum { SL_ALL_JSON = -1 };

typedef struct {
    sl_bytes bytes;
    bool compressed;    /* by gzip or deflate */
    int64_t json_bytes; /* of those, once inflated; or SL_ALL_JSON */
    int64_t tree_bytes; /* set by reading: about what the parsed JSON takes */
} sl_body;

/* The most memory that reading it can take, its own bytes included. */
int64_t sl_body_bound(const sl_body *body, const sl_message_limits *limits);
/* Inflates it, and sets the call's `json` and `binary`. The latter points into the body. */
sl_code sl_body_read(sl_body *body, sl_http_call *call);
