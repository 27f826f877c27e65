/* A request: the inputs of one call of a pipeline, and then its outputs. */
#pragma once

#include "engine/plan.h"

enum { SL_MOST_EMPTY_EXTENT = 1 << 24 }; /* the product of an empty input's other sizes */

enum { SL_MAX_STREAM_KEY = 256 };

typedef struct sl_request sl_request;

/* Whoever sends requests, such as a connection. Clients take turns, and each has its own stream
 * keys. The submitter zeroes it, and ends it with the service's `forget`; the rest is the
 * service's. */
typedef struct {
    struct sl_stream *streams;
    const struct sl_lane *lane; /* whose turns the next two count */
    uint64_t request_turn, part_turn, admission_turn;
    int64_t open; /* requests without an answer */
    /* The submitter's. It bounds its own requests and has one stream at a time, so no queue sheds
     * them, neither the limit on streams nor their timeout applies, and a drain still takes them.
     */
    bool patient;
} sl_client;

struct sl_request {
    sl_plan *plan;
    sl_tensor *inputs;  /* as plan->graph->inputs: dense, each with a buffer; absent until set */
    sl_tensor *outputs; /* as plan->graph->outputs: dense; absent where not wanted */
    bool *wanted;       /* as the outputs; true at first, unless hidden */
    int64_t timeout_ns; /* from submission; 0 for none */
    sl_client *client;  /* or NULL: all such requests count as one client's */
    /* The key of its stream, read during submit and by the service's observer. Without one it is a
     * whole stream by itself. */
    sl_string stream;
    bool ends; /* it is its stream's last message */
    /* For a protocol that marks a stream's first message, one of these is set. The first ends any
     * stream of that key; the second fails where state is kept and no such stream is open. */
    bool begins, continues;
    /* For a protocol that can lose messages: its place in its stream, from 1; else 0. One that is
     * not the next is answered SL_STREAM_RESET, as are all after it until one begins. */
    uint64_t number;
    /* A request submitted with a failure here is counted, and answered with that failure. */
    sl_status refusal;

    /* Optional. Turns the outputs into `encoded` on the worker that finished them, so that the loop
     * does not. It may run after the reply, so it must not touch `owner`. */
    sl_code (*encode)(sl_request *request, sl_status *st);
    sl_buffer *encoded;
    /* Called exactly once, on the loop, possibly inside submit. Only if st->code is SL_OK may it
     * read the outputs and `encoded`, and share them. The request is not its to use afterwards. */
    void (*reply)(sl_request *request, const sl_status *st);
    void *owner;  /* the submitter's */
    uint64_t tag; /* likewise */

    int64_t rows;             /* set by sl_request_check; 1 where no input has rows */
    int64_t bytes;            /* likewise: inputs, and outputs as far as the inputs decide them */
    size_t pipeline;          /* set by submit: its index in the service */
    struct sl_flight *flight; /* the service's */
};

/* Retains the plan. NULL without memory. Any thread may prepare a request. */
sl_request *sl_request_create(sl_plan *plan);
/* For a request that was never submitted. */
void sl_request_destroy(sl_request *request);

/* The index of the input or output of that name; the error lists the names that exist. */
sl_code sl_request_find_input(const sl_request *request, sl_string name, size_t *out_index,
                              sl_status *st);
sl_code sl_request_find_output(const sl_request *request, sl_string name, size_t *out_index,
                               sl_status *st);

/* Checks the inputs' presence, types and shapes against the plan, and converts PCM samples. The
 * service calls it. */
sl_code sl_request_check(sl_request *request, sl_status *st);
