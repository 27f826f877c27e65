/* Looking into unpacked MessagePack. Any thread may call these. */
#pragma once

#include <msgpack.h>

#include "engine/dtype.h"
#include "engine/units.h"

/* Unpacks `count` consecutive values of a scanned message. They point into `bytes` and into
 * *out_zone, which the caller destroys after a success. */
sl_code sl_unpack(sl_string bytes, msgpack_object out_values[], size_t count,
                  msgpack_zone *out_zone, sl_status *st);

/* The bytes of a str or bin. */
static inline sl_string sl_object_bytes(const msgpack_object *object) {
    if (object->type == MSGPACK_OBJECT_BIN)
        return (sl_string){object->via.bin.ptr, object->via.bin.size};
    return (sl_string){object->via.str.ptr, object->via.str.size};
}
/* False unless it is an integer or a float. */
bool sl_object_real(const msgpack_object *object, double *out_value);
/* The type that it names; SL_NONE for anything else, NULL included. */
sl_dtype sl_object_dtype(const msgpack_object *object);
/* The value under a key; NULL if there is none, or if `map` is NULL or no map. */
const msgpack_object *sl_object_get(const msgpack_object *map, const char *key);

/* Sorts a map's values by `keys`, which ends with NULL, leaving NULL for a key that is missing or
 * nil. Unknown and repeated keys fail; `noun` is what the error calls a key. */
sl_code sl_object_fields(const msgpack_object *map, const char *noun, const char *const keys[],
                         const msgpack_object *out_values[], sl_status *st);
/* From a reply's {code, message}. Anything else, NULL included, is SL_INTERNAL. */
void sl_read_error(const msgpack_object *error, sl_status *out_failure);

/* For errors: 'name', shortened if long; and 3.5, a list of 2, and so on. */
sl_text sl_quoted(sl_string text);
sl_text sl_object_text(const msgpack_object *object);

/* Fails with "expected WHAT, got ...". */
#define sl_object_refuse(st, what, object)                                                         \
    sl_fail(st, SL_INVALID_INPUT, "expected %s, got %s", what, sl_object_text(object).text)
