/* Small steps of rewriting that the passes and rules share. */
#pragma once

#include "engine/graph.h"

/* A node, not yet inserted, in the group and place of `like`, or in none for NULL. */
sl_node *sl_node_create_like(sl_graph *graph, const sl_node *like, const sl_op *op,
                             const char *name, sl_value *const inputs[], int input_count);
/* A node like `like` in all but its operator, which has the same attributes, and its operands. */
sl_node *sl_node_create_twin(sl_graph *graph, const sl_node *like, const sl_op *op,
                             sl_value *const inputs[], int input_count);
/* Inserts a twin, which then stands for the same original nodes. It accepts NULL, for no memory. */
sl_code sl_graph_insert_twin(sl_graph *graph, sl_node *twin, const sl_node *like, sl_node *before,
                             sl_status *st);
/* Sets a list attribute to a copy of the values; false if memory ran out. */
bool sl_node_set_integers(sl_graph *graph, sl_node *node, const char *name, const int64_t values[],
                          int count);
/* Writes y's shape as a reshape of x takes it: numbers, 0 for "as before" and one -1 for "the
 * rest". False if that cannot say it. */
bool sl_spell_shape(const sl_graph *graph, const sl_tensor *x, const sl_tensor *y,
                    int64_t out_shape[]);
/* Whether they have the same group and device, as the nodes of one fusion must. */
static inline bool sl_nodes_are_together(const sl_node *a, const sl_node *b) {
    return a->group == b->group && a->device == b->device;
}
/* A node that the planner adds for one reader, and that stays in that reader's stage. */
bool sl_node_is_glue(const sl_node *node);
