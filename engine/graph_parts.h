/* The steps that building a graph and cloning one share. Failure means that memory ran out. */
#pragma once

#include "engine/graph.h"

/* `name` lives in the graph's region, or is NULL because memory ran out. */
sl_value *sl_graph_add_value(sl_graph *graph, const char *name);
/* Puts a complete node into the list and among its operands' readers. */
bool sl_graph_link(sl_graph *graph, sl_node *node, sl_node *before);
/* Gives the node its own copy of each tensor attribute, which pruning then cannot free. */
bool sl_node_keep_tensors(sl_graph *graph, sl_node *node);
