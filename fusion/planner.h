/* From a graph to a plan. */
#pragma once

#include "engine/plan.h"

typedef struct {
    bool no_fuse;
    bool stage_per_node;                /* and no fusion */
    sl_words without_rules;             /* the names of rules to leave out; borrowed */
    const struct sl_rule *const *rules; /* in place of the built-in ones, or NULL */
    sl_precision precision;             /* for nodes whose group sets none */
    bool all_f32;                       /* whatever that and the groups say */
    /* The device for a group, or for nodes outside any if that is NULL. */
    sl_code (*find_device)(void *context, const sl_group *group, const sl_device **out_device,
                           sl_status *st);
    void *context;
} sl_planner_settings;

/* Fails, with the nearest spelling, unless a fusion rule has that name. */
sl_code sl_rule_check_name(const char *name, sl_status *st);

/* Takes the graph, even if it fails: it rewrites it, and frees weights once they are packed. */
sl_code sl_plan_create(sl_graph *graph, const sl_planner_settings *settings, sl_plan **out_plan,
                       sl_status *st);
/* The same with a self-check: the plan and the unfused graph answer a small made-up request. If
 * they disagree, it logs a warning that names the rule at fault, and plans without it. The check
 * is in float32 at any precision. */
sl_code sl_plan_create_checked(sl_graph *graph, const sl_planner_settings *settings,
                               sl_plan **out_plan, sl_status *st);
