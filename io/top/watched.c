/* Finds a pipeline's parts in the reports. */
#include <string.h>

#include "formats/json.h"
#include "io/top/panels.h"

size_t sl_pipeline_count(const sl_watch *watch) {
    return json_object_size(SL_AT(watch->stats, "pipelines"));
}

static json_t *find_plan(const sl_watch *watch, const char *name) {
    size_t i;
    json_t *plan;
    json_array_foreach(SL_AT(watch->plans, "pipelines"), i, plan) {
        if (strcmp(sl_json_text(plan, "name", ""), name) == 0) return plan;
    }
    return NULL;
}

sl_watched sl_pipeline_at(const sl_watch *watch, size_t index) {
    const char *name;
    json_t *counts;
    json_object_foreach(SL_AT(watch->stats, "pipelines"), name, counts) {
        if (index-- > 0) continue;
        return (sl_watched){name,
                            counts,
                            .errors = SL_AT(watch->stats, "errors", name),
                            .stages = SL_AT(watch->stats, "stages", name),
                            .recent = SL_AT(watch->stats, "recent", name),
                            .history = SL_AT(watch->history, "pipelines", name),
                            .plan = find_plan(watch, name)};
    }
    return (sl_watched){""};
}

int sl_limiting_stage(const sl_watched *pipeline) {
    const json_t *bottleneck = SL_AT(pipeline->recent, "bottleneck");
    double index = SL_NUMBER(bottleneck, "stage");
    bool limits = strcmp(sl_json_text(bottleneck, "kind", ""), "stage") == 0;
    return limits && index < (double)json_array_size(pipeline->stages) ? (int)index : -1;
}
