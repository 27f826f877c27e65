/* The nodes of an ONNX graph, function or branch, with their names resolved and their order found.
 */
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
typedef struct sl_onnx_body {
    Onnx__NodeProto *const *nodes;
    size_t node_count;
    sl_region *region; /* holds the definitions and the order */

    sl_map definitions;
    size_t *order; /* indices into nodes, each after those it reads, else as in the file */

    /* For a branch of an If, else NULL. It may read the names of the bodies around it. */
    const Onnx__GraphProto *branch;
    sl_words borrowed;              /* those that it and its own branches read */
    struct sl_onnx_body **branches; /* two for each node, or NULL if none is an If */
} sl_onnx_body;

/* Defines an input, or a constant. The name is borrowed. */
sl_code sl_onnx_body_define(sl_onnx_body *body, const char *name,
                            const Onnx__TensorProto *initializer, sl_status *st);
/* Then this defines the nodes' outputs, fills `order` and does the same for the branches. It
 * refuses a name that is defined twice or not at all, and a cycle. */
sl_code sl_onnx_body_sort(sl_onnx_body *body, sl_status *st);
const sl_onnx_definition *sl_onnx_body_find(const sl_onnx_body *body, const char *name);
/* The branch that node `index` takes on that condition; NULL unless it is an If. */
const sl_onnx_body *sl_onnx_body_branch(const sl_onnx_body *body, size_t index, bool condition);
void sl_onnx_body_deinit(sl_onnx_body *body);

bool sl_onnx_default_domain(const char *domain);
bool sl_onnx_is_if(const Onnx__NodeProto *node);

/* What messages and graphs call a node: its name, else its first output's, else its operator's. */
const char *sl_onnx_node_name(const Onnx__NodeProto *node);
