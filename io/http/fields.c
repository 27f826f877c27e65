#include "io/http/fields.h"

#include <inttypes.h>
#include <strings.h>

#include "io/rpc/object.h"

json_t *sl_field_get(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static sl_text describe(const json_t *value) {
    sl_text text = {""};
    switch (json_typeof(value)) {
    case JSON_STRING: return sl_quoted(sl_string_of(value));
    case JSON_OBJECT: return (sl_text){"an object"};
    case JSON_TRUE: return (sl_text){"true"};
    case JSON_FALSE: return (sl_text){"false"};
    case JSON_NULL: return (sl_text){"null"};
    case JSON_ARRAY: sl_text_append(&text, "a list of %zu", json_array_size(value)); break;
    case JSON_INTEGER:
        sl_text_append(&text, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
        break;
    case JSON_REAL: sl_text_append(&text, "%#g", json_real_value(value)); break;
    }
    return text;
}

sl_code sl_field_refuse(sl_http_call *call, const char *key, const char *what,
                        const json_t *value) {
    call->field = key;
    if (!value)
        return sl_call_fail(call, SL_INVALID_INPUT, "'%s' is missing; expected %s", key, what);
    return sl_call_fail(call, SL_INVALID_INPUT, "'%s': expected %s, got %s", key, what,
                        describe(value).text);
}

sl_code sl_field_flag(sl_http_call *call, const json_t *object, const char *key, bool *out_flag) {
    const json_t *value = sl_field_get(object, key);
    if (!value) return SL_OK;
    if (!json_is_boolean(value)) return sl_field_refuse(call, key, "true or false", value);
    *out_flag = json_is_true(value);
    return SL_OK;
}

sl_code sl_field_integer(sl_http_call *call, const json_t *object, const char *key, int64_t least,
                         int64_t *out_number) {
    const json_t *value = sl_field_get(object, key);
    if (!value) return SL_OK;
    *out_number = json_integer_value(value);
    if (json_is_integer(value) && *out_number >= least) return SL_OK;
    sl_text what = {""};
    sl_text_append(&what, "an integer from %" PRId64 " up", least);
    return sl_field_refuse(call, key, what.text, value);
}

sl_code sl_field_string(sl_http_call *call, const json_t *object, const char *key,
                        sl_string *out_text) {
    const json_t *value = sl_field_get(object, key);
    if (!value) return SL_OK;
    if (!json_is_string(value)) return sl_field_refuse(call, key, "a string", value);
    *out_text = sl_string_of(value);
    return SL_OK;
}

sl_code sl_field_object(sl_http_call *call, const json_t *object, const char *key,
                        const json_t **out_object) {
    *out_object = sl_field_get(object, key);
    if (!*out_object || json_is_object(*out_object)) return SL_OK;
    return sl_field_refuse(call, key, "an object", *out_object);
}

sl_code sl_field_either(sl_http_call *call, const json_t *object, const char *key,
                        const char *first, const char *second, bool *out_second) {
    const json_t *value = sl_field_get(object, key);
    if (!value) return SL_OK;
    const char *word = json_is_string(value) ? json_string_value(value) : "";
    *out_second = strcasecmp(word, second) == 0;
    if (*out_second || strcasecmp(word, first) == 0) return SL_OK;
    sl_text what = {""};
    sl_text_append(&what, "'%s' or '%s'", first, second);
    return sl_field_refuse(call, key, what.text, value);
}
