/* Pipeline files, as docs/pipelines.md describes them. */
#pragma once

#include <stdio.h>

#include "io/model/folder.h"

/* Plans a graph, which it takes, and runs it on any number of rows, at least one. The graph's rows
 * are independent, and axis 0 of all its inputs and outputs. The caller releases out[]. */
typedef sl_code sl_evaluator(const void *context, sl_graph *graph, const sl_tensor in[],
                             sl_tensor out[], sl_status *st);

typedef struct {
    const char *name;         /* overrides the file's own, or NULL */
    const char *default_name; /* where neither gives one */
    sl_model_settings model;  /* for `model` nodes; a node's own pooling wins */
    /* Computes a `model` node on constants while loading. Without it, its nodes stay in the graph.
     */
    sl_evaluator *evaluate;
    const void *context;
} sl_config_settings;

/* Gives NULL after adding everything that is wrong to `problems`, in the file's order. */
sl_graph *sl_config_load(const char *path, const sl_config_settings *settings,
                         sl_problems *problems);

/* For sl_model_settings. */
sl_builtin_inliner sl_config_inline_builtin;

/* Loads the file, and prints one that means the same in any folder and environment. */
sl_code sl_config_write(const char *path, const sl_config_settings *settings, FILE *out,
                        sl_problems *problems);
/* Prints a pipeline file equal to `graph`, which was loaded from `path`. Its one node has the
 * operator `op`: "onnx" or "model". */
sl_code sl_config_write_wrapper(const sl_graph *graph, const char *op, const char *path, FILE *out,
                                sl_problems *problems);
