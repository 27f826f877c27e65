/* Rounding may reorder numbers that nearly tie. Whatever follows from such a ranking can then
 * differ by any amount, and says nothing about a rule. */
#pragma once

#include "engine/graph.h"

/* Adds outputs to the graph that show its rankings; false if memory ran out. */
bool sl_watch_rankings(sl_graph *graph);
/* Given one run's results for all of that graph's outputs, tells for each whether it follows from a
 * near tie. False if memory ran out. */
bool sl_find_close_calls(const sl_graph *graph, const sl_tensor results[], bool out_unsure[]);
