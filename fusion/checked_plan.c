/* Plans a graph so that no faulty rule can change its answers unnoticed. */
#include <string.h>

#include "engine/alloc.h"
#include "engine/log.h"
#include "fusion/match.h"
#include "fusion/passes.h"
#include "fusion/self_check.h"

static sl_code plan_copy(const sl_graph *graph, const sl_planner_settings *settings,
                         sl_plan **out_plan, sl_status *st) {
    sl_graph *copy = sl_graph_clone(graph);
    return copy ? sl_plan_create(copy, settings, out_plan, st) : sl_no_memory(st);
}

static bool was_applied(const sl_plan *plan, const char *rule) {
    SL_EACH (fusion, plan->fusions) {
        if (strcmp(fusion->rule, rule) == 0) return true;
    }
    return false;
}

static sl_code plan_without(const sl_graph *graph, sl_planner_settings settings, const char *rule,
                            sl_plan **out_plan, sl_status *st) {
    sl_words names = {0};
    bool listed = !rule || sl_array_push(&names, rule);
    SL_EACH (name, settings.without_rules) listed = listed && sl_array_push(&names, *name);
    settings.without_rules = names;
    sl_code code = listed ? plan_copy(graph, &settings, out_plan, st) : sl_no_memory(st);
    sl_free(names.items);
    return code;
}

/* The plan without that rule too, if it passes; else NULL. */
static sl_plan *try_without(const sl_graph *graph, sl_planner_settings settings,
                            const sl_probe *probe, const char *rule) {
    sl_status st;
    sl_plan *plan = NULL;
    if (plan_without(graph, settings, rule, &plan, &st) == SL_OK &&
        sl_probe_check(probe, plan, &st) == SL_OK)
        return plan;
    sl_plan_release(plan);
    return NULL;
}

/* Last rules first: leaving out an earlier one also takes away those that build on it. Puts a
 * sound plan in place of *plan and returns the rule that it lacks; both are NULL if none helps. */
static const char *find_culprit(const sl_graph *graph, sl_planner_settings settings,
                                const sl_probe *probe, sl_plan **plan, const sl_status *st) {
    const sl_rule *const *rules = settings.rules ? settings.rules : sl_rules;
    size_t count = 0;
    while (rules[count]) count++;
    const char *culprit = NULL;
    sl_plan *sound = NULL;
    while (!sound && count-- > 0)
        if (was_applied(*plan, culprit = rules[count]->name))
            sound = try_without(graph, settings, probe, culprit);
    sl_log(SL_LOG_WARNING, "self-check of '%s': with fusion, %s; running without %s%s", graph->name,
           st->text, sound ? "the rule " : "fusion", sound ? culprit : "");
    sl_plan_release(*plan);
    *plan = sound;
    return sound ? culprit : NULL;
}

static const sl_device *accelerator_of(const sl_plan *plan) {
    SL_EACH (stage, plan->stages) {
        if (stage->device->host) return stage->device;
    }
    return NULL;
}

/* It may well be by design: an NPU computes in 16 bits. */
static bool accelerator_differs(const sl_graph *graph, sl_planner_settings settings,
                                const sl_probe *probe, const sl_plan *plan, const sl_status *st) {
    if (!accelerator_of(plan)) return false;
    settings.no_fuse = true;
    sl_plan *unfused = try_without(graph, settings, probe, NULL);
    sl_plan_release(unfused);
    if (unfused) return false;
    sl_log(SL_LOG_WARNING, "self-check of '%s': with or without fusion, %s on %s and on the CPU",
           graph->name, st->text, accelerator_of(plan)->name);
    return true;
}

static sl_code plan_and_check(const sl_graph *graph, const sl_planner_settings *settings,
                              const sl_probe *probe, sl_plan **out_plan, sl_status *st) {
    /* Rounding to a narrow type would hide a faulty rule, or pass for one. */
    sl_planner_settings exact = *settings, wanted = *settings;
    exact.all_f32 = true;
    SL_TRY(plan_copy(graph, &exact, out_plan, st));
    const char *culprit = NULL;
    const sl_code outcome = sl_probe_check(probe, *out_plan, st);
    if (outcome == SL_NO_MEMORY || (outcome == SL_UNAVAILABLE && accelerator_of(*out_plan))) {
        sl_plan_release(*out_plan);
        *out_plan = NULL;
        return outcome;
    }
    const bool undecided =
        outcome == SL_INTERNAL && accelerator_differs(graph, exact, probe, *out_plan, st);
    if (outcome != SL_OK && !undecided) {
        culprit = find_culprit(graph, exact, probe, out_plan, st);
        wanted.no_fuse = !culprit;
    }
    if (wanted.no_fuse || sl_may_narrow(graph, settings)) {
        sl_plan_release(*out_plan);
        *out_plan = NULL;
        SL_TRY(plan_without(graph, wanted, culprit, out_plan, st));
    }
    (*out_plan)->checked = !undecided;
    (*out_plan)->left_out = wanted.no_fuse ? "fusion" : culprit;
    return SL_OK;
}

sl_code sl_plan_create_checked(sl_graph *graph, const sl_planner_settings *settings,
                               sl_plan **out_plan, sl_status *st) {
    sl_probe probe = {0};
    sl_graph_prune(graph);
    if (settings->no_fuse || settings->stage_per_node)
        return sl_plan_create(graph, settings, out_plan, st);
    sl_code code = sl_probe_init(&probe, graph, st);
    const bool unprobed = code != SL_OK && code != SL_NO_MEMORY;
    if (code == SL_OK) code = plan_and_check(graph, settings, &probe, out_plan, st);
    sl_probe_deinit(&probe);
    if (unprobed) return sl_plan_create(graph, settings, out_plan, st);
    sl_graph_destroy(graph);
    return code;
}
