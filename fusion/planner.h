/* From a graph to a plan. */
#pragma once

#include "engine/plan.h"

typedef struct {
    bool no_fuse;
    bool stage_per_node; /* and no fusion */
    /* The device for a group, or for nodes outside any if that is NULL. */
    sl_code (*find_device)(void *context, const sl_group *group, const sl_device **out_device,
                           sl_status *st);
    void *context;
} sl_planner_settings;

/* Takes the graph, even if it fails: it rewrites it, and frees weights once they are packed. */
sl_code sl_plan_create(sl_graph *graph, const sl_planner_settings *settings, sl_plan **out_plan,
                       sl_status *st);
