/* JSON as MessagePack, so that one decoder serves both. Any thread may call it. */
#pragma once

#include <jansson.h>
#include <msgpack.h>

#include "engine/status.h"

/* The object's lists and maps lie in `zone`; its strings, which may hold NULs, stay in `json`.
 * Fails with SL_NO_MEMORY, or SL_TOO_LARGE where something is longer than MessagePack can say. */
sl_code sl_object_from_json(const json_t *json, msgpack_zone *zone, msgpack_object *out_object,
                            sl_status *st);
