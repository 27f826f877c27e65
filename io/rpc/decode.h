/* A request's inputs and options, from MessagePack. Any thread may call these. After a failure the
 * request may be partly filled, and is good for submitting with that failure as its refusal. */
#pragma once

#include <msgpack.h>

#include "engine/request.h"
#include "io/rpc/scan.h"

/* An integer stands for the same stream as its decimal string. */
typedef struct {
    size_t size; /* 0 for no stream */
    char bytes[SL_MAX_STREAM_KEY];
} sl_stream_key;

/* Fills request->inputs from a map of names to tensors or plain values. */
sl_code sl_decode_inputs(const msgpack_object *inputs, const sl_message_limits *limits,
                         sl_request *request, sl_status *st);

/* Reads only `stream` and `end`, so that a request that is wrong otherwise keeps its place. */
sl_code sl_decode_stream(const msgpack_object *options, sl_stream_key *out_key, bool *out_ends,
                         sl_status *st);
/* Checks the other options, a map or nil, and sets request->timeout_ns and request->wanted. */
sl_code sl_decode_options(const msgpack_object *options, sl_request *request, sl_status *st);
