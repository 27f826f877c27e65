/* An If whose condition only a request decides: a node with a subgraph for each branch. */
#pragma once

#include "io/onnx/step.h"

enum { SL_ONNX_MAX_OPEN_IFS = 1024 };

/* The graph that nodes go into: the model's, or that of a branch. */
typedef struct sl_onnx_level {
    sl_onnx_builder builder;
    struct sl_onnx_level *outer; /* of a branch, as are the rest */
    sl_onnx_site site;
    sl_map brought;                /* by the id of a value of the outer graph */
    SL_ARRAY(sl_value *) captured; /* those that became inputs, in order */
    sl_status problem;             /* why it cannot run, if so */
} sl_onnx_level;

/* Checks an If's attributes and its operand. True if the condition is known, as *out_condition. */
bool sl_onnx_condition_known(sl_onnx_step *step, bool *out_condition);

/* Gives a zeroed level an empty subgraph; false without memory. */
bool sl_onnx_level_open(sl_onnx_level *level, sl_onnx_level *outer, const char *name);
void sl_onnx_level_deinit(sl_onnx_level *level);
/* A value of this level or of one around it, as this level's nodes can read it; NULL without
 * memory.
 */
sl_value *sl_onnx_level_bring(sl_onnx_level *level, sl_value *value);

/* Fills step->out with those of a node that runs branches[condition], which have their outputs. */
void sl_onnx_emit_if(sl_onnx_step *step, sl_onnx_level branches[2]);
