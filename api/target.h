/* From a TARGET, as the command line names it, to a plan. */
#pragma once

#include <stdio.h>

#include "engine/plan.h"
#include "scheduler/scheduler.h"

/* Zeroed settings are the defaults. */
typedef struct {
    const char *device;    /* for nodes whose group names none */
    const char *precision; /* likewise: f32, bf16 or int8 */
    bool all_f32;          /* whatever that and the groups say */
    const char *pooling;   /* of a model folder */
    bool no_fuse, stage_per_node;
    sl_words without_rules;                 /* fusion rules to leave out; borrowed */
    bool no_tune;                           /* holds for the whole process */
    bool progress;                          /* show downloads on standard error */
    const sl_scheduler_settings *scheduler; /* for what runs while loading, or NULL; borrowed */
    bool (*amend)(sl_graph *graph);         /* optional, before planning; false without memory */
} sl_target_settings;

/* target is [NAME=] and then a pipeline file, an .onnx file, a model folder or
 * hf:ORG/NAME[@REVISION]. Both give NULL after adding to `problems`. */
sl_graph *sl_target_load(const char *target, const sl_target_settings *settings,
                         sl_problems *problems);
sl_plan *sl_target_plan(const char *target, const sl_target_settings *settings,
                        sl_problems *problems);
/* The second half of sl_target_plan. It takes the graph, even if it fails. */
sl_code sl_target_plan_graph(sl_graph *graph, const sl_target_settings *settings,
                             sl_plan **out_plan, sl_status *st);
/* Prints a pipeline file that equals the target in any folder and environment. */
sl_code sl_target_write_yaml(const char *target, const sl_target_settings *settings, FILE *out,
                             sl_problems *problems);
