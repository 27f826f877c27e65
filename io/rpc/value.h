/* One input of a request, from MessagePack to a tensor. Any thread may call it. */
#pragma once

#include <msgpack.h>

#include "engine/graph.h"
#include "io/net/limits.h"

/* Reads a {dtype, shape, data} map as it is, or a plain value as the type that `declared` has.
 * The tensor owns its data, and is absent after a failure. sl_request_check compares it with the
 * pipeline's input later. */
sl_code sl_decode_value(const msgpack_object *value, const sl_tensor *declared,
                        const sl_symbols *symbols, const sl_message_limits *limits,
                        sl_tensor *out_tensor, sl_status *st);

/* The two halves of such a map. The first gives a tensor without data. After a failure of the
 * second, the caller releases the tensor. */
sl_code sl_decode_shape(const msgpack_object *list, sl_dtype dtype, const sl_message_limits *limits,
                        sl_tensor *out_tensor, sl_status *st);
sl_code sl_decode_data(const msgpack_object *data, sl_tensor *tensor, sl_status *st);
