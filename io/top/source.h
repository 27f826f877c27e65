/* A way to ask a server for its reports, one at a time. All of it runs on the loop's thread. */
#pragma once

#include <jansson.h>
#include <uv.h>

#include "engine/units.h"

typedef struct sl_source sl_source;

struct sl_source {
    /* Set by the owner, and never called inside `ask`. It takes over the report, which is NULL for
     * a failure: SL_NOT_FOUND or SL_INVALID_INPUT if the server does not know the question. */
    void (*answered)(void *context, json_t *report, const sl_status *st);
    void *context;

    sl_text label; /* the address, without a password */
    sl_text hint;  /* what to type if the address is that of the other transport */

    /* `since_s` may be NULL. Connects if need be. */
    sl_code (*ask)(sl_source *source, const char *report, const double *since_s, sl_status *st);
    /* Forgets the question and the connection. True if something had accepted that connection. */
    bool (*hang_up)(sl_source *source);
    /* The memory is freed when the loop next runs. */
    void (*destroy)(sl_source *source);
};

/* They borrow their arguments, and fail with SL_INVALID_INPUT for an address that cannot be one. */
sl_code sl_source_socket(uv_loop_t *loop, const char *address, const char *token,
                         sl_source **out_source, sl_status *st);
sl_code sl_source_http(uv_loop_t *loop, const char *address, const char *token,
                       sl_source **out_source, sl_status *st);
