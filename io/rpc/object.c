#include "io/rpc/object.h"

#include <inttypes.h>
#include <stdio.h>

enum { ZONE_CHUNK_BYTES = 1000, LONGEST_QUOTE = 64 };

sl_code sl_unpack(sl_string bytes, msgpack_object out_values[], size_t count,
                  msgpack_zone *out_zone, sl_status *st) {
    if (!msgpack_zone_init(out_zone, ZONE_CHUNK_BYTES)) return sl_no_memory(st);
    size_t at = 0;
    for (size_t i = 0; i < count; i++) {
        msgpack_unpack_return result =
            msgpack_unpack(bytes.data, bytes.size, &at, out_zone, &out_values[i]);
        if (result == MSGPACK_UNPACK_SUCCESS || result == MSGPACK_UNPACK_EXTRA_BYTES) continue;
        msgpack_zone_destroy(out_zone);
        if (result == MSGPACK_UNPACK_NOMEM_ERROR) return sl_no_memory(st);
        return sl_fail(st, SL_INVALID_INPUT, "the message is not valid MessagePack");
    }
    return SL_OK;
}

static bool is_word(const msgpack_object *object, const char *word) {
    return object->type == MSGPACK_OBJECT_STR && sl_string_is(sl_object_bytes(object), word);
}

bool sl_object_real(const msgpack_object *object, double *out_value) {
    switch (object->type) {
    case MSGPACK_OBJECT_POSITIVE_INTEGER: *out_value = (double)object->via.u64; return true;
    case MSGPACK_OBJECT_NEGATIVE_INTEGER: *out_value = (double)object->via.i64; return true;
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64: *out_value = object->via.f64; return true;
    default: return false;
    }
}

sl_dtype sl_object_dtype(const msgpack_object *object) {
    for (sl_dtype dtype = SL_NONE + 1; object && dtype < SL_DTYPE_END; dtype++)
        if (is_word(object, sl_dtype_name(dtype))) return dtype;
    return SL_NONE;
}

const msgpack_object *sl_object_get(const msgpack_object *map, const char *key) {
    if (!map || map->type != MSGPACK_OBJECT_MAP) return NULL;
    for (uint32_t i = 0; i < map->via.map.size; i++)
        if (is_word(&map->via.map.ptr[i].key, key)) return &map->via.map.ptr[i].val;
    return NULL;
}

static sl_code refuse_key(const msgpack_object *key, const char *noun, const char *const keys[],
                          sl_status *st) {
    sl_text known = {""};
    for (size_t i = 0; keys[i]; i++) sl_text_append(&known, "%s%s", i ? ", " : "", keys[i]);
    sl_text name =
        key->type == MSGPACK_OBJECT_STR ? sl_quoted(sl_object_bytes(key)) : sl_object_text(key);
    return sl_fail(st, SL_INVALID_INPUT, "unknown %s %s; expected one of %s", noun, name.text,
                   known.text);
}

sl_code sl_object_fields(const msgpack_object *map, const char *noun, const char *const keys[],
                         const msgpack_object *out_values[], sl_status *st) {
    unsigned seen = 0;
    for (size_t k = 0; keys[k]; k++) out_values[k] = NULL;
    for (uint32_t i = 0; i < map->via.map.size; i++) {
        const msgpack_object_kv *entry = &map->via.map.ptr[i];
        size_t k = 0;
        while (keys[k] && !is_word(&entry->key, keys[k])) k++;
        if (!keys[k]) return refuse_key(&entry->key, noun, keys, st);
        if (seen >> k & 1)
            return sl_fail(st, SL_INVALID_INPUT, "%s '%s' is given twice", noun, keys[k]);
        seen |= 1u << k;
        if (entry->val.type != MSGPACK_OBJECT_NIL) out_values[k] = &entry->val;
    }
    return SL_OK;
}

sl_text sl_quoted(sl_string text) {
    sl_text quoted;
    snprintf(quoted.text, sizeof quoted.text, "'%.*s%s'", (int)SL_MIN(text.size, LONGEST_QUOTE),
             text.size ? text.data : "", text.size > LONGEST_QUOTE ? "..." : "");
    return quoted;
}

sl_text sl_object_text(const msgpack_object *object) {
    const msgpack_object_union *via = &object->via;
    sl_text result;
    char *to = result.text;
    size_t room = sizeof result.text;
    switch (object->type) {
    case MSGPACK_OBJECT_NIL: return (sl_text){"nil"};
    case MSGPACK_OBJECT_BOOLEAN: return via->boolean ? (sl_text){"true"} : (sl_text){"false"};
    case MSGPACK_OBJECT_POSITIVE_INTEGER: snprintf(to, room, "%" PRIu64, via->u64); break;
    case MSGPACK_OBJECT_NEGATIVE_INTEGER: snprintf(to, room, "%" PRId64, via->i64); break;
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64: snprintf(to, room, "%.15g", via->f64); break;
    case MSGPACK_OBJECT_STR:
        snprintf(to, room, "the string %s", sl_quoted(sl_object_bytes(object)).text);
        break;
    case MSGPACK_OBJECT_BIN: snprintf(to, room, "a bin of %" PRIu32 " bytes", via->bin.size); break;
    case MSGPACK_OBJECT_ARRAY: snprintf(to, room, "a list of %" PRIu32, via->array.size); break;
    case MSGPACK_OBJECT_MAP: return (sl_text){"a map"};
    default: return (sl_text){"an extension value"};
    }
    return result;
}

static sl_string text_under(const msgpack_object *map, const char *key) {
    const msgpack_object *value = sl_object_get(map, key);
    return value && value->type == MSGPACK_OBJECT_STR ? sl_object_bytes(value) : (sl_string){""};
}

void sl_read_error(const msgpack_object *error, sl_status *out_failure) {
    sl_code code = SL_INVALID_INPUT;
    sl_string name = text_under(error, "code"), message = text_under(error, "message");
    while (code < SL_INTERNAL && !sl_string_is(name, sl_code_name(code))) code++;
    sl_status_set(out_failure, code, "%.*s", (int)SL_MIN(message.size, sizeof out_failure->text),
                  message.data);
}
