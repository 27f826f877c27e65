#include "engine/alloc.h"
#include "fusion/passes.h"

static sl_code build_stage(sl_plan *plan, sl_stage *stage, const sl_planner_settings *settings,
                           sl_status *st) {
    if (!stage->device) {
        SL_TRY(settings->find_device(settings->context, stage->group, &stage->device, st));
        if (stage->device->bridges) stage->device = stage->device->host;
    }
    return stage->device->build(stage->device, plan->graph, stage, &stage->built, st);
}

/* From a graph as it was loaded to one that rules can match. */
static sl_code simplify(sl_graph *graph, bool fuses, sl_status *st) {
    sl_graph_prune(graph);
    SL_TRY(sl_fold_waiting(graph, fuses, st));
    return sl_settle_shapes(graph, st);
}

static sl_code plan_subgraphs(sl_plan *plan, const sl_planner_settings *settings, sl_status *st);

static sl_code plan_subgraph(sl_plan *plan, const sl_planner_settings *settings, sl_status *st) {
    SL_TRY(simplify(plan->graph, !settings->no_fuse, st));
    if (!settings->no_fuse) SL_TRY(sl_fuse(plan, settings, st));
    SL_TRY(sl_fold_waiting(plan->graph, false, st));
    sl_choose_precision(plan->graph, settings);
    sl_trace_rows(plan->graph);
    return plan_subgraphs(plan, settings, st);
}

/* A subgraph runs on the CPU, within its node and as that node's group says. It takes the place of
 * the plan's graph meanwhile, so that its fusions are listed with the others. */
static sl_code plan_subgraphs(sl_plan *plan, const sl_planner_settings *settings, sl_status *st) {
    sl_graph *const graph = plan->graph;
    SL_EACH_NODE (node, graph) {
        sl_planner_settings own = *settings;
        own.no_fuse |= settings->stage_per_node || (node->group && node->group->no_fuse);
        if (node->group && node->group->sets_precision) own.precision = node->group->precision;
        for (int i = 0; i < SL_MOST_SUBGRAPHS; i++) {
            if (!node->subgraphs[i]) continue;
            plan->graph = node->subgraphs[i];
            const sl_code code = plan_subgraph(plan, &own, st);
            plan->graph = graph;
            if (code != SL_OK) return sl_context(st, "node '%s'", node->name);
        }
    }
    return SL_OK;
}

static sl_code run_passes(sl_plan *plan, const sl_planner_settings *settings, sl_status *st) {
    const bool fuses = !settings->no_fuse && !settings->stage_per_node;
    SL_TRY(simplify(plan->graph, fuses, st));
    SL_TRY(sl_assign_devices(plan->graph, settings, st));
    plan->before_fusion = sl_take_census(plan->graph);
    if (fuses) SL_TRY(sl_fuse(plan, settings, st));
    SL_TRY(sl_fold_waiting(plan->graph, false, st));
    bool declined;
    SL_TRY(sl_partition(plan->graph, &declined, st));
    if (fuses && declined) SL_TRY(sl_fuse_declined(plan, settings, st));
    plan->after_fusion = sl_take_census(plan->graph);
    SL_TRY(sl_insert_padding(plan->graph, st));
    sl_choose_precision(plan->graph, settings);
    sl_trace_rows(plan->graph);
    SL_TRY(plan_subgraphs(plan, settings, st));
    SL_TRY(sl_cut_stages(plan, settings->stage_per_node, st));
    sl_analyse_rows(plan);
    sl_analyse_padding(plan);
    SL_TRY(sl_plan_streams(plan, st));
    sl_choose_batch_limits(plan);
    if (sl_symbols_failed(plan->graph->symbols)) return sl_no_memory(st);
    SL_EACH (stage, plan->stages) SL_TRY(build_stage(plan, stage, settings, st));
    return SL_OK;
}

sl_code sl_plan_create(sl_graph *graph, const sl_planner_settings *settings, sl_plan **out_plan,
                       sl_status *st) {
    sl_plan *plan = sl_calloc(1, sizeof *plan);
    if (!plan) {
        sl_graph_destroy(graph);
        return sl_no_memory(st);
    }
    atomic_init(&plan->references, 1);
    plan->graph = graph;
    sl_code code = run_passes(plan, settings, st);
    if (sl_symbols_failed(graph->symbols)) code = sl_no_memory(st); /* whatever a pass made of it */
    if (code == SL_OK)
        *out_plan = plan;
    else
        sl_plan_release(plan);
    return code;
}
