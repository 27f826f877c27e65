/* The nodes of an ONNX graph or function, with their names resolved and their order found. */
#pragma once

#include "engine/array.h"
#include "engine/map.h"
#include "formats/onnx/file.h"

/* Where a name gets its value: an initializer, a node, or else an input. */
typedef struct {
    size_t slot; /* from 0 up, inputs first */
    const Onnx__TensorProto *initializer;
    Onnx__NodeProto *const *producer; /* an entry of body.nodes */
} sl_onnx_definition;

/* Start with the first line filled in and the rest zeroed. */
typedef struct {
    Onnx__NodeProto *const *nodes;
    size_t node_count;
    sl_region *region; /* holds the definitions and the order */

    sl_map definitions;
    size_t *order; /* indices into nodes, each after those it reads, else as in the file */
} sl_onnx_body;

/* Defines an input, or a constant. The name is borrowed. */
sl_code sl_onnx_body_define(sl_onnx_body *body, const char *name,
                            const Onnx__TensorProto *initializer, sl_status *st);
/* Then this defines the nodes' outputs and fills `order`. It refuses a name that is defined twice
 * or not at all, and a cycle. */
sl_code sl_onnx_body_sort(sl_onnx_body *body, sl_status *st);
const sl_onnx_definition *sl_onnx_body_find(const sl_onnx_body *body, const char *name);
void sl_onnx_body_deinit(sl_onnx_body *body);

/* What messages and graphs call a node: its name, else its first output's, else its operator's. */
const char *sl_onnx_node_name(const Onnx__NodeProto *node);
