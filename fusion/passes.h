/* The planner's passes, in the order in which they run. */
#pragma once

#include "fusion/planner.h"

/* Folds the transposes of constants that still wait, except, if rules are to run, those that only
 * give products their weights. */
sl_code sl_fold_waiting(sl_graph *graph, bool fuses, sl_status *st);
/* Replaces shape arithmetic by constants, or by a `sizes` node for each use. */
sl_code sl_settle_shapes(sl_graph *graph, sl_status *st);
/* Changes nothing. It is taken before fusion and after. */
sl_census sl_take_census(sl_graph *graph);
/* Gives each node the accelerator that was asked for it, whether that can run it or not. */
sl_code sl_assign_devices(sl_graph *graph, const sl_planner_settings *settings, sl_status *st);
/* Applies the rules until none fits, and records the fusions and the near misses. */
sl_code sl_fuse(sl_plan *plan, const sl_planner_settings *settings, sl_status *st);
/* Takes back to the CPU what an accelerator cannot run or is not worth sending to it, and orders
 * the nodes so that the rest falls into the fewest stages. */
sl_code sl_partition(sl_graph *graph, bool *out_declined, sl_status *st);
/* Fuses what came back to the CPU, and that was kept apart for an accelerator's sake. */
sl_code sl_fuse_declined(sl_plan *plan, const sl_planner_settings *settings, sl_status *st);
/* Puts a `pad_ragged` node wherever a ragged value meets a port that cannot take it. */
sl_code sl_insert_padding(sl_graph *graph, sl_status *st);
/* Sets the precision of each product with constant weights. Warns, once in a process, of one that
 * this CPU cannot give. */
void sl_choose_precision(sl_graph *graph, const sl_planner_settings *settings);
/* False if that would leave all of a graph in float32, however it is fused. */
bool sl_may_narrow(const sl_graph *graph, const sl_planner_settings *settings);
/* What is asked of the node and this CPU has, whatever all_f32 says. */
sl_precision sl_precision_of(const sl_node *node, const sl_planner_settings *settings);
/* Sets each value's row space and row axis. */
void sl_trace_rows(sl_graph *graph);
/* Fills plan->stages with their names, spans and slots, and their groups' settings. */
sl_code sl_cut_stages(sl_plan *plan, bool stage_per_node, sl_status *st);
/* Sets how freely each stage may merge rows. */
void sl_analyse_rows(sl_plan *plan);
/* Sets what each stage needs to know about the lengths of its texts. */
void sl_analyse_padding(sl_plan *plan);
/* Sets what each stage keeps for a stream, and refuses a scan that cannot be run row by row. */
sl_code sl_plan_streams(sl_plan *plan, sl_status *st);
/* Fills in the batch and queue limits that no group set, and the size of a part. */
void sl_choose_batch_limits(sl_plan *plan);
