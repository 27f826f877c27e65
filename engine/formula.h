/* Spelling an operator in others, for sl_op.lower. Failure is sticky: once *st holds an error,
 * every function here does nothing and gives NULL, so the code reads like the formula it builds. */
#pragma once

#include "engine/graph.h"

typedef struct {
    sl_graph *graph;
    const sl_node *node; /* whose name, group and place the new nodes get */
    const sl_node *last; /* of the graph, before the first of them */
    sl_status *st;
} sl_formula;

/* A value for an attribute. Lists of them end with a zeroed entry; NULL is an empty one. */
typedef struct {
    const char *name;
    sl_attr value;
} sl_setting;

#define SL_SET(...) ((const sl_setting[]){__VA_ARGS__, {0}})
#define SL_OF(...)                                                                                 \
    (sl_value *const[]){__VA_ARGS__}, (int)(sizeof((sl_value *[]){__VA_ARGS__}) / sizeof(void *))

sl_formula sl_formula_begin(sl_graph *graph, const sl_node *node, sl_status *st);
static inline bool sl_formula_failed(const sl_formula *f) { return f->st->code != SL_OK; }
#define sl_formula_refuse(f, why, ...)                                                             \
    (sl_formula_failed(f) ? (void)0 : sl_status_set((f)->st, why, __VA_ARGS__))

/* Adds a node named NODE/part, or after the node itself for NULL, and returns its first output. A
 * setting's list is copied, and its text must live as long as the graph. */
sl_value *sl_formula_add(sl_formula *f, const char *part, const sl_op *op, sl_value *const inputs[],
                         int count, const sl_setting settings[]);
sl_value *sl_formula_scalar(sl_formula *f, sl_dtype dtype, double value);
/* As sl_graph_integers. */
sl_value *sl_formula_integers(sl_formula *f, const int64_t values[], int count);
