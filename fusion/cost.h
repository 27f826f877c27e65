/* Rough guesses at what work costs, for one row. They are good only to compare with each other. */
#pragma once

#include "engine/graph.h"

/* On one core of the CPU. */
double sl_guess_node_ns(sl_graph *graph, const sl_node *node);
/* To or from an accelerator. */
double sl_guess_transfer_ns(sl_graph *graph, const sl_value *value);
/* A row's share in the fixed cost of sending a batch to an accelerator and back. */
extern const double sl_guessed_round_trip_ns;
