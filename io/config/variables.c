#include "io/config/variables.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

static sl_code append(sl_characters *out, const char *text, size_t size, sl_status *st) {
    if (!sl_array_reserve(out, out->count + size + 1)) return sl_no_memory(st);
    memcpy(out->items + out->count, text, size);
    out->count += size;
    out->items[out->count] = 0;
    return SL_OK;
}

size_t sl_variables_name_size(const char *text) {
    return strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_");
}

const sl_yaml *sl_variables_whole(const char *text, const sl_map *parameters) {
    if (strncmp(text, "${", 2) != 0) return NULL;
    size_t size = sl_variables_name_size(text + 2);
    return strcmp(text + 2 + size, "}") == 0 ? sl_map_get(parameters, text + 2, size) : NULL;
}

sl_code sl_variables_getenv(const char *name, const char **out_value, sl_status *st) {
    const char *value = *out_value = getenv(name);
    if (value && utf8proc_decompose((const uint8_t *)value, 0, NULL, 0, UTF8PROC_NULLTERM) < 0)
        return sl_fail(st, SL_INVALID_INPUT, "the environment variable %s is not UTF-8", name);
    return SL_OK;
}

static sl_code look_up(const char *name, const sl_map *parameters, const char **out_value,
                       sl_status *st) {
    const sl_yaml *parameter = sl_map_get(parameters, name, strlen(name));
    if (!parameter) return sl_variables_getenv(name, out_value, st);
    if (parameter->kind == SL_YAML_BROKEN)
        return sl_fail(st, SL_UNAVAILABLE, "the parameter %s has no value", name);
    if (parameter->kind == SL_YAML_LIST || parameter->kind == SL_YAML_MAP)
        return sl_fail(st, SL_INVALID_INPUT,
                       "the parameter %s is a list or a map, so ${%s} must be the whole value",
                       name, name);
    *out_value = parameter->kind == SL_YAML_NULL ? "" : parameter->text;
    return SL_OK;
}

/* Replaces the reference at *text, and moves past it. */
static sl_code expand_one(const char **text, const sl_map *parameters, sl_characters *out,
                          sl_status *st) {
    char name[128];
    const char *first = *text + 2;
    size_t size = sl_variables_name_size(first);
    const char *rest = first + size, *end = strchr(rest, '}');
    bool has_default = strncmp(rest, ":-", 2) == 0;
    if (!size || size >= sizeof name || !end || (end != rest && !has_default))
        return sl_fail(st, SL_INVALID_INPUT,
                       "expected ${NAME} or ${NAME:-default}; write $${ for the characters ${");
    snprintf(name, sizeof name, "%.*s", (int)size, first);
    if (memmem(rest, (size_t)(end - rest), "${", 2))
        return sl_fail(st, SL_INVALID_INPUT, "the default of %s cannot hold a variable", name);
    *text = end + 1;

    const char *value;
    SL_TRY(look_up(name, parameters, &value, st));
    if (has_default && (!value || !*value))
        return append(out, rest + 2, (size_t)(end - rest) - 2, st);
    if (!value)
        return sl_fail(st, SL_INVALID_INPUT,
                       "the environment variable %s is not set; set it, or write ${%s:-default}",
                       name, name);
    return append(out, value, strlen(value), st);
}

sl_code sl_variables_expand(const char *text, const sl_map *parameters, size_t limit_bytes,
                            sl_characters *out, sl_status *st) {
    out->count = 0;
    for (const char *next; (next = strstr(text, "${"));) {
        bool escaped = next > text && next[-1] == '$';
        SL_TRY(append(out, text, (size_t)(next - text), st));
        text = next + escaped; /* which drops the second dollar sign */
        if (!escaped) SL_TRY(expand_one(&text, parameters, out, st));
        if (out->count > limit_bytes) return sl_fail(st, SL_TOO_LARGE, "the text is too long");
    }
    return append(out, text, strlen(text), st);
}

sl_code sl_variables_escape(const char *text, sl_characters *out, sl_status *st) {
    out->count = 0;
    for (const char *next; (next = strstr(text, "${")); text = next + 2) {
        SL_TRY(append(out, text, (size_t)(next - text), st));
        SL_TRY(append(out, "$${", 3, st));
    }
    return append(out, text, strlen(text), st);
}
