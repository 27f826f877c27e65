#include "engine/service.h"

size_t sl_service_count(sl_service *service) {
    size_t count = 0;
    while (service->plan(service, count)) count++;
    return count;
}

sl_code sl_service_find(sl_service *service, sl_string name, sl_plan **out_plan, sl_status *st) {
    sl_plan *plan;
    bool only = name.size == 0 && !service->plan(service, 1);
    for (size_t i = 0; (plan = service->plan(service, i)); i++) {
        if (!only && !sl_string_is(name, plan->graph->name)) continue;
        *out_plan = plan;
        return SL_OK;
    }
    sl_text served = {""};
    for (size_t i = 0; (plan = service->plan(service, i)); i++)
        sl_text_append(&served, "%s'%s'", i ? ", " : "", plan->graph->name);
    if (name.size == 0)
        return sl_fail(st, SL_NOT_FOUND, "name one of the pipelines %s", served.text);
    return sl_fail(st, SL_NOT_FOUND, "there is no pipeline '%.*s'; the pipelines are %s",
                   (int)SL_MIN(name.size, 80), name.data, served.text);
}

sl_code sl_service_route(sl_service *service, const sl_client *client, sl_string name,
                         sl_string key, sl_plan **out_plan, sl_status *st) {
    *out_plan = service->has_old_plans ? service->old_plan(service, client, name, key) : NULL;
    return *out_plan ? SL_OK : sl_service_find(service, name, out_plan, st);
}

sl_text sl_worker_name(sl_service *service, int worker) {
    sl_text name = {""};
    int core = service->worker_load(service, worker).core;
    sl_text_append(&name, "%s %d", core < 0 ? "worker" : "core", core < 0 ? worker : core);
    return name;
}
