/* Users' operators, from shared libraries that follow include/sluice_op.h. */
#pragma once

#include "engine/graph.h"

/* Loads the file as it is now, whatever was loaded from that path before. Gives its operators, as a
 * list that ends with NULL. They last as long as the graph or any clone of it. The error does not
 * name the file. */
sl_code sl_plugin_load(sl_graph *graph, const char *path, const sl_op *const **out_ops,
                       sl_status *st);
