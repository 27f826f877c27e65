#include "engine/locals.h"

#include "engine/alloc.h"

typedef struct sl_local {
    const void *key;
    void *value;
    void (*destroy)(void *);
    struct sl_local *next;
} local;

void **sl_call_local(sl_call *call, const void *key, void (*destroy)(void *)) {
    for (local *at = call->locals->first; at; at = at->next)
        if (at->key == key) return &at->value;
    local *added = sl_alloc(sizeof *added);
    if (!added) return NULL;
    *added = (local){.key = key, .destroy = destroy, .next = call->locals->first};
    call->locals->first = added;
    return &added->value;
}

void sl_locals_deinit(sl_locals *locals) {
    while (locals->first) {
        local *ended = locals->first;
        locals->first = ended->next;
        if (ended->value) ended->destroy(ended->value);
        sl_free(ended);
    }
}
