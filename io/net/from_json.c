/* The recursion is as deep as the value, which jansson's parser limits. */
#include "io/net/from_json.h"

#include <string.h>

static sl_code check_length(size_t length, sl_status *st) {
    if (length <= UINT32_MAX) return SL_OK;
    return sl_fail(st, SL_TOO_LARGE, "a string, list or object has the length %zu", length);
}

static sl_code from_text(const char *text, size_t size, msgpack_object *out, sl_status *st) {
    *out = (msgpack_object){MSGPACK_OBJECT_STR, {.str = {(uint32_t)size, text}}};
    return check_length(size, st);
}

static sl_code from_array(const json_t *json, msgpack_zone *zone, msgpack_object *out,
                          sl_status *st) {
    size_t count = json_array_size(json);
    SL_TRY(check_length(count, st));
    msgpack_object *items = msgpack_zone_malloc(zone, count * sizeof *items);
    if (!items) return sl_no_memory(st);
    for (size_t i = 0; i < count; i++)
        SL_TRY(sl_object_from_json(json_array_get(json, i), zone, &items[i], st));
    *out = (msgpack_object){MSGPACK_OBJECT_ARRAY, {.array = {(uint32_t)count, items}}};
    return SL_OK;
}

static sl_code from_object(const json_t *json, msgpack_zone *zone, msgpack_object *out,
                           sl_status *st) {
    size_t count = json_object_size(json);
    SL_TRY(check_length(count, st));
    msgpack_object_kv *entries = msgpack_zone_malloc(zone, count * sizeof *entries);
    if (!entries) return sl_no_memory(st);
    msgpack_object_kv *entry = entries;
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)json, key, value) {
        SL_TRY(from_text(key, strlen(key), &entry->key, st));
        SL_TRY(sl_object_from_json(value, zone, &entry->val, st));
        entry++;
    }
    *out = (msgpack_object){MSGPACK_OBJECT_MAP, {.map = {(uint32_t)count, entries}}};
    return SL_OK;
}

static msgpack_object from_scalar(const json_t *json) {
    if (json_is_real(json))
        return (msgpack_object){MSGPACK_OBJECT_FLOAT64, {.f64 = json_real_value(json)}};
    if (json_is_boolean(json))
        return (msgpack_object){MSGPACK_OBJECT_BOOLEAN, {.boolean = json_is_true(json)}};
    if (!json_is_integer(json)) return (msgpack_object){MSGPACK_OBJECT_NIL};
    int64_t value = json_integer_value(json);
    return (msgpack_object){value < 0 ? MSGPACK_OBJECT_NEGATIVE_INTEGER
                                      : MSGPACK_OBJECT_POSITIVE_INTEGER,
                            {.i64 = value}};
}

sl_code sl_object_from_json(const json_t *json, msgpack_zone *zone, msgpack_object *out_object,
                            sl_status *st) {
    if (json_is_array(json)) return from_array(json, zone, out_object, st);
    if (json_is_object(json)) return from_object(json, zone, out_object, st);
    if (json_is_string(json))
        return from_text(json_string_value(json), json_string_length(json), out_object, st);
    *out_object = from_scalar(json);
    return SL_OK;
}
