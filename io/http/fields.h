/* Reading a request's JSON. A field that is null counts as left out, and leaves its result as it
 * was. Keys are static, and objects may be NULL. */
#pragma once

#include "io/http/route.h"

static inline sl_string sl_string_of(const json_t *string) {
    return (sl_string){json_string_value(string), json_string_length(string)};
}

json_t *sl_field_get(const json_t *object, const char *key);
/* Fails with "'KEY': expected WHAT, got ..."; `value` is NULL if it is missing. */
sl_code sl_field_refuse(sl_http_call *call, const char *key, const char *what, const json_t *value);

sl_code sl_field_flag(sl_http_call *call, const json_t *object, const char *key, bool *out_flag);
sl_code sl_field_integer(sl_http_call *call, const json_t *object, const char *key, int64_t least,
                         int64_t *out_number);
sl_code sl_field_string(sl_http_call *call, const json_t *object, const char *key,
                        sl_string *out_text);
sl_code sl_field_object(sl_http_call *call, const json_t *object, const char *key,
                        const json_t **out_object);
/* Whether it is the second of two words, in any case. */
sl_code sl_field_either(sl_http_call *call, const json_t *object, const char *key,
                        const char *first, const char *second, bool *out_second);
