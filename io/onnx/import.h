/* From an ONNX file to nodes. Whatever fails here has added to `problems` first. */
#pragma once

#include "engine/graph.h"

typedef struct sl_onnx sl_onnx;

/* An input as the file declares it. One that has an initializer is a constant, and not listed. */
typedef struct {
    const char *name;
    sl_dtype dtype;
    int rank;                   /* or SL_UNKNOWN_RANK */
    int64_t shape[SL_MAX_RANK]; /* -1 where the size is free */
} sl_onnx_input;

/* What a caller binds and reads. It lives until sl_onnx_close. */
typedef struct {
    const sl_onnx_input *inputs;
    const char *const *outputs;
    int input_count, output_count;
} sl_onnx_ports;

/* Reads the file's structure, but no weights yet, and checks that every operator is supported.
 * Gives NULL on failure. A problem reads "PLACE: PATH: cause", or "PATH: cause" where `place`, the
 * spot that named the file, is zeroed. */
sl_onnx *sl_onnx_open(const char *path, sl_place place, sl_problems *problems);
/* Accepts NULL. Graphs that the model was inlined into do not depend on it. */
void sl_onnx_close(sl_onnx *model);

const sl_onnx_ports *sl_onnx_ports_of(const sl_onnx *model);
/* The index of the input or output of that name, or -1. */
int sl_onnx_find_input(const sl_onnx *model, const char *name);
int sl_onnx_find_output(const sl_onnx *model, const char *name);

/* Where inlined nodes go. A zeroed one is valid. */
typedef struct {
    const char *prefix;    /* nodes and constants are named PREFIX/NAME; NULL for none */
    const sl_group *group; /* of every new node, or NULL */
    sl_place place;        /* of every new node; its file must live as long as the graph */
} sl_onnx_site;

/* Reads the weights and appends the model's nodes to `graph`: they are exactly those that follow
 * the node that was graph->last before the call. inputs[] holds a value for each of the model's
 * inputs, which is checked against the declared type; out_outputs[] gets one for each output. An
 * output may be a constant, or one of inputs[]. A failure may leave nodes that nobody reads. */
sl_code sl_onnx_inline(sl_onnx *model, sl_graph *graph, sl_value *const inputs[],
                       const sl_onnx_site *site, sl_value *out_outputs[], sl_problems *problems);

/* A whole file as a graph called `name`, with the model's inputs and outputs; NULL on failure. */
sl_graph *sl_onnx_load(const char *path, const char *name, sl_problems *problems);
