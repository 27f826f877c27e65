/* Finds the nodes that must run row by row: those on a cycle through a state. */
#pragma once

#include "engine/graph.h"

typedef struct {
    sl_node *node;
    uint64_t states; /* a bit for each state that it depends on; the nodes of one scan agree */
    bool in_scan;
    size_t position; /* in the graph */
} sl_sorted_node;

typedef SL_ARRAY(sl_sorted_node) sl_sorted_nodes;

/* Lists all nodes in an order in which they can run, and in which those of a scan stand together,
 * after all that it reads. The caller frees the list, also after a failure. */
sl_code sl_sort_around_scans(const sl_graph *graph, sl_sorted_nodes *out_nodes, sl_status *st);
