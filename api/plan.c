/* The one place that joins loading, planning and the devices. */
#include <string.h>

#include "api/target.h"
#include "devices/devices.h"
#include "fusion/planner.h"
#include "kernels/nn/gemm_tuning.h"

static sl_code find_device(void *context, const sl_group *group, const sl_device **out_device,
                           sl_status *st) {
    const char *name = group && group->device ? group->device : context;
    return sl_device_find(name, out_device, st);
}

/* SL_PRECISION_END for a name that is none. */
static sl_precision precision_named(const char *name) {
    sl_precision precision = SL_PRECISION_F32;
    while (name && precision < SL_PRECISION_END && strcmp(name, sl_precision_names[precision]) != 0)
        precision++;
    return precision;
}

static void check_settings(const sl_target_settings *settings, sl_problems *problems) {
    sl_status st;
    const sl_device *device;
    if (settings->device && sl_device_find(settings->device, &device, &st) != SL_OK)
        sl_problem(problems, (sl_place){0}, "--device: %s", st.text);
    if (precision_named(settings->precision) == SL_PRECISION_END)
        sl_problem(problems, (sl_place){0}, "--precision: expected f32, bf16 or int8, not '%s'",
                   settings->precision);
    SL_EACH (name, settings->without_rules) {
        if (sl_rule_check_name(*name, &st) != SL_OK)
            sl_problem(problems, (sl_place){0}, "--without-rule: %s", st.text);
    }
}

static void check_groups(const sl_graph *graph, sl_problems *problems) {
    SL_EACH (group, graph->groups) {
        sl_status st;
        const sl_device *device;
        if ((*group)->device && sl_device_find((*group)->device, &device, &st) != SL_OK)
            sl_problem(problems, (*group)->place, "group '%s': %s", (*group)->name, st.text);
    }
}

sl_code sl_target_plan_graph(sl_graph *graph, const sl_target_settings *settings,
                             sl_plan **out_plan, sl_status *st) {
    sl_planner_settings planner = {.no_fuse = settings->no_fuse,
                                   .stage_per_node = settings->stage_per_node,
                                   .without_rules = settings->without_rules,
                                   .precision = precision_named(settings->precision),
                                   .all_f32 = settings->all_f32,
                                   .find_device = find_device,
                                   .context =
                                       (void *)(settings->device ? settings->device : "cpu")};
    sl_gemm_set_tuning(!settings->no_tune);
    return sl_plan_create_checked(graph, &planner, out_plan, st);
}

sl_plan *sl_target_plan(const char *target, const sl_target_settings *settings,
                        sl_problems *problems) {
    size_t known = problems->count;
    check_settings(settings, problems);
    sl_graph *graph = problems->count == known ? sl_target_load(target, settings, problems) : NULL;
    if (graph) check_groups(graph, problems);
    if (graph && settings->amend && !settings->amend(graph))
        sl_problem(problems, (sl_place){target}, "out of memory");
    if (!graph || problems->count > known) {
        sl_graph_destroy(graph);
        return NULL;
    }
    sl_status st;
    sl_plan *plan = NULL;
    if (sl_target_plan_graph(graph, settings, &plan, &st) != SL_OK)
        sl_problem(problems, (sl_place){target}, "%s", st.text);
    return plan;
}
