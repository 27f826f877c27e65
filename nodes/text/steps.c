#include "nodes/text/steps.h"

#include <stdio.h>
#include <string.h>

const void *sl_step_search(const void *table, size_t count, size_t entry_size, const char *what,
                           const char *type, sl_status *st) {
    char known[200] = "";
    for (size_t i = 0; i < count; i++) {
        const void *entry = (const char *)table + i * entry_size;
        const char *name = *(const char *const *)entry;
        if (type && strcmp(type, name) == 0) return entry;
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", name);
    }
    if (type)
        sl_status_set(st, SL_UNSUPPORTED, "the %s '%s' is not supported; supported: %s", what, type,
                      known);
    else
        sl_status_set(st, SL_UNSUPPORTED, "the %s is missing or has no type; supported: %s", what,
                      known);
    return NULL;
}
