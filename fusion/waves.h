/* Orders a graph so that the nodes of each accelerator stand in as few unbroken runs as can be. */
#pragma once

#include "engine/graph.h"

/* The CPU's nodes come as early as they can. Whenever none is ready, a wave begins: all nodes of
 * one group and accelerator that can run before anything else has to. No path leaves a wave and
 * comes back to it, so it can be one stage. False if memory ran out; the graph is then as it was.
 */
bool sl_order_in_waves(sl_graph *graph);
