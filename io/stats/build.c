#include "io/stats/build.h"

#include <math.h>
#include <string.h>

#include "engine/alloc.h"

json_t *sl_with(json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value) == 0) return object;
    json_decref(object);
    return NULL;
}

json_t *sl_appended(json_t *array, json_t *value) {
    if (json_array_append_new(array, value) == 0) return array;
    json_decref(array);
    return NULL;
}

json_t *sl_mended(const char *text) {
    if (!text) return json_null();
    sl_page page = {0};
    sl_page_utf8(&page, (sl_string){text, strlen(text)});
    const char *bytes = page.bytes.items ? page.bytes.items : "";
    json_t *string = page.failed ? NULL : json_stringn(bytes, page.bytes.count);
    sl_free(page.bytes.items);
    return string;
}

json_t *sl_rounded(double number) {
    return isfinite(number) ? json_real(round(number * 1e3) / 1e3) : json_null();
}

json_t *sl_by_pipeline(const sl_stats *stats, const void *context,
                       json_t *(*describe)(const void *context, size_t pipeline)) {
    json_t *object = json_object();
    const sl_plan *plan;
    for (size_t i = 0; (plan = stats->service->plan(stats->service, i)); i++) {
        json_t *name = sl_mended(plan->graph->name);
        object = sl_with(object, json_string_value(name), describe(context, i));
        json_decref(name);
    }
    return object;
}

static int add_to_page(const char *text, size_t bytes, void *page) {
    sl_page_add(page, text, bytes);
    return 0;
}

void sl_stats_write(json_t *description, sl_page *page) {
    if (!description ||
        json_dump_callback(description, add_to_page, page, JSON_COMPACT | JSON_REAL_PRECISION(14)))
        page->failed = true;
    json_decref(description);
}
