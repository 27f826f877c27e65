#include "engine/locals.h"

#include "engine/alloc.h"

typedef struct sl_local {
    const void *key;
    void *value;
    void (*destroy)(void *);
    struct sl_local *next;
} local;

static local *find(const sl_locals *locals, const void *key) {
    local *at = locals->first;
    while (at && at->key != key) at = at->next;
    return at;
}

void *sl_locals_find(const sl_locals *locals, const void *key) {
    const local *found = find(locals, key);
    return found ? found->value : NULL;
}

void **sl_call_local(sl_call *call, const void *key, void (*destroy)(void *)) {
    local *found = find(call->locals, key);
    if (found) return &found->value;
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
