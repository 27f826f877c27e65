/* Computing a node's outputs while planning. */
#pragma once

#include "engine/graph.h"

/* Gives the outputs of a planned call, whose shapes are inferred, their data: where the operands
 * are constants, or hold symbolic dimensions that the operator can work on. Elsewhere it does
 * nothing. */
sl_code sl_fold(sl_graph *graph, sl_call *call);
