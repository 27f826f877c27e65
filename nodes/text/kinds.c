#include "nodes/text/kinds.h"

#include <stdio.h>
#include <string.h>

static bool has_word(const char *words, const char *word) {
    for (size_t size; *words; words += size + (words[size] == ' ')) {
        size = strcspn(words, " ");
        if (size == strlen(word) && strncmp(words, word, size) == 0) return true;
    }
    return false;
}

/* An option that is null or false asks for nothing, so it may be unknown. */
static const char *unknown_option(const sl_kind *kind, const json_t *json, bool only_set) {
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)json, key, value) {
        if (only_set && (json_is_null(value) || json_is_false(value))) continue;
        if (strcmp(key, "type") != 0 && !has_word(kind->options ? kind->options : "", key))
            return key;
    }
    return NULL;
}

static const sl_kind *check_options(const sl_kind *kind, const char *what, const json_t *json,
                                    sl_status *st) {
    const char *option = unknown_option(kind, json, true);
    if (!option) return kind;
    sl_status_set(st, SL_UNSUPPORTED, "the option '%s' of the %s '%s' is not supported", option,
                  what, kind->type);
    return NULL;
}

const void *sl_kind_search(const void *table, size_t count, size_t entry_size, const char *what,
                           const json_t *json, const char *type, sl_status *st) {
    char known[200] = "";
    bool by_keys = json_object_size(json) > 0 && !json_object_get(json, "type");
    for (size_t i = 0; i < count; i++) {
        const sl_kind *kind = (const void *)((const char *)table + i * entry_size);
        if (type ? strcmp(type, kind->type) == 0 : by_keys && !unknown_option(kind, json, false))
            return check_options(kind, what, json, st);
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", kind->type);
    }
    if (type)
        sl_status_set(st, SL_UNSUPPORTED, "the %s '%s' is not supported; supported: %s", what, type,
                      known);
    else
        sl_status_set(st, SL_UNSUPPORTED, "the %s is missing or has no type; supported: %s", what,
                      known);
    return NULL;
}

const json_t *sl_kind_list(const json_t *json, const char *key, sl_status *st) {
    const json_t *list = json_object_get(json, key);
    if (json_is_array(list)) return list;
    sl_status_set(st, SL_INVALID_INPUT, "a Sequence needs a list of '%s'", key);
    return NULL;
}
