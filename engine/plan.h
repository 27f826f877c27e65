/* A plan: a graph cut into stages and ready to run. Immutable and counted; any thread may read it.
 *
 * Stages form a chain. A part of a request passes through all of them in order and carries, in
 * numbered slots, the values that later stages or the reply still need. */
#pragma once

#include "engine/device.h"

typedef enum {
    SL_ROWS_FREE,        /* rows are independent: requests may be merged and cut */
    SL_ROWS_SAME_LENGTH, /* padding may show: only requests that pad to one length are merged */
    SL_ROWS_TIED,        /* each request runs whole and alone */
} sl_row_freedom;

typedef struct {
    const char *name;
    sl_span span;
    sl_group settings; /* every default filled in, except cores and replicas */
    const sl_device *device;
    void *built;

    sl_row_freedom rows;
    const sl_node *tied_by; /* the reason, unless rows are free */
    int ragged_input;       /* the span's input whose tokens measure a batch, or -1 */
    bool pads;              /* a batch costs as if every row were its longest */
    sl_dim total; /* the symbol for the tokens of a packed batch, or 0 */
    bool light;             /* its work only moves or counts, and never repays a team */

    int *input_slots, *output_slots; /* as the span's inputs and outputs */
    SL_ARRAY(int) spent_slots;       /* not needed after this stage */
} sl_stage;

/* A place where a fusion rule's pattern was found, and the rule did not apply. */
typedef struct {
    const char *rule, *node, *reason;
} sl_near_miss;

/* One application of a fusion rule. A node that an earlier rule made has the name of the last node
 * that it replaced. */
typedef struct {
    const char *rule;
    const char *into; /* the node that it made, or NULL if the nodes vanished */
    const char **nodes;
    size_t node_count;
} sl_fusion;

typedef struct sl_plan {
    atomic_size_t references;
    sl_graph *graph; /* its name, inputs and outputs are the pipeline's; input i starts in slot i */
    SL_ARRAY(sl_stage) stages;
    int slot_count;
    int *output_slots; /* as the graph's outputs */
    int64_t part_rows; /* requests are cut into parts of this many rows; 0 if they never are */
    SL_ARRAY(sl_fusion) fusions; /* in the order applied */
    SL_ARRAY(sl_near_miss) near_misses;
    bool checked;         /* it gave the unfused graph's answer to a probe */
    const char *left_out; /* to do so: a rule's name, "fusion" for all of them, or NULL */
} sl_plan;

sl_plan *sl_plan_retain(sl_plan *plan);
void sl_plan_release(sl_plan *plan); /* accepts NULL */
