/* Asking an operator about a node while planning. */
#pragma once

#include "engine/graph.h"

/* Checks the number and types of the node's operands, and that it has the attributes it needs. */
sl_code sl_node_check(const sl_node *node, sl_status *st);
/* Sets the types of a checked node's outputs, and their data where that is known. */
sl_code sl_node_infer(sl_graph *graph, sl_node *node, sl_status *st);
/* Whether the node, which may be NULL, is one of SL_OP_FOLDS_LATE that could be folded now. */
bool sl_node_waits(const sl_node *node);
/* sl_node_infer without the waiting. */
sl_code sl_node_fold(sl_graph *graph, sl_node *node, sl_status *st);

/* The operator's map_axis; SL_AXIS_MIXED where it has none or a rank is unknown. */
int sl_node_map_axis(const sl_graph *graph, const sl_node *node, int input, int axis);

/* A call on the node's planned values. sl_planned_call_deinit ends it. */
sl_code sl_planned_call_init(sl_call *call, const sl_graph *graph, const sl_node *node,
                             sl_status *st);
void sl_planned_call_deinit(sl_call *call);
