#include "engine/endpoint.h"

#include <string.h>

const char *sl_endpoint_get(const sl_endpoint *endpoint, const char *key) {
    SL_EACH (setting, endpoint->settings) {
        if (strcmp(setting->key, key) == 0) return setting->text;
    }
    return NULL;
}

bool sl_endpoint_has(const sl_endpoint *endpoint, const char *key, const char *text) {
    SL_EACH (setting, endpoint->settings) {
        if (strcmp(setting->key, key) == 0 && strcmp(setting->text, text) == 0) return true;
    }
    return false;
}

bool sl_sink_takes(const sl_endpoint *sink, const sl_endpoint *source) {
    return !sl_endpoint_get(sink, "sources") || sl_endpoint_has(sink, "sources", source->name);
}

static bool keep_settings(sl_endpoint *endpoint, sl_region *region) {
    size_t bytes = endpoint->settings.count * sizeof(sl_endpoint_setting);
    if (bytes == 0) {
        endpoint->settings.items = NULL;
        return true;
    }
    endpoint->settings.items = sl_region_copy(region, endpoint->settings.items, bytes);
    SL_EACH (s, endpoint->settings) {
        if (!sl_region_keep(region, &s->key) || !sl_region_keep(region, &s->entry) ||
            !sl_region_keep(region, &s->text))
            return false;
    }
    return endpoint->settings.items != NULL;
}

bool sl_endpoints_keep(sl_endpoint_list *list, sl_region *region) {
    if (list->count == 0) {
        list->items = NULL;
        return true;
    }
    list->items = sl_region_copy(region, list->items, list->count * sizeof(sl_endpoint));
    SL_EACH (e, *list) {
        if (!sl_region_keep(region, &e->name) || !sl_region_keep(region, &e->kind) ||
            !sl_region_keep(region, &e->place.file) || !keep_settings(e, region))
            return false;
    }
    return list->items != NULL;
}

static bool are_equal(const sl_endpoint *a, const sl_endpoint *b) {
    bool equal = strcmp(a->name, b->name) == 0 && strcmp(a->kind, b->kind) == 0 &&
                 a->settings.count == b->settings.count;
    for (size_t i = 0; equal && i < a->settings.count; i++) {
        const sl_endpoint_setting *x = &a->settings.items[i], *y = &b->settings.items[i];
        equal = strcmp(x->key, y->key) == 0 && strcmp(x->entry, y->entry) == 0 &&
                strcmp(x->text, y->text) == 0;
    }
    return equal;
}

bool sl_endpoints_equal(const sl_endpoint_list *a, const sl_endpoint_list *b) {
    bool equal = a->count == b->count;
    for (size_t i = 0; equal && i < a->count; i++) equal = are_equal(&a->items[i], &b->items[i]);
    return equal;
}
