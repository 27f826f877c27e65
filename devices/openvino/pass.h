/* The host's share of a batch: the shape of each of a stage's values, by the operators' own rules,
 * and the data of those that the host makes. One thread uses a pass at a time. */
#pragma once

#include "devices/openvino/chores.h"

typedef struct {
    const sl_graph *graph;
    const sl_stage *stage;
    sl_symbols *symbols; /* NULL, unless the tensors are still those of the plan */
    /* By the values' ids, and dense. At first they are the plan's. Those of constants are borrowed,
     * and any other with a buffer holds a reference. */
    sl_tensor *tensors;
    sl_tensor **operands;
    const sl_ov_chore *chores; /* for sl_ov_pass_run; the caller sets them */
    bool has_empty;            /* the device would meet a value without elements */
} sl_ov_pass;

bool sl_ov_pass_init(sl_ov_pass *pass, const sl_graph *graph, const sl_stage *stage);
void sl_ov_pass_deinit(sl_ov_pass *pass);
/* Drops the data of the last batch. */
void sl_ov_pass_clear(sl_ov_pass *pass);

static inline sl_tensor *sl_ov_tensor(const sl_ov_pass *pass, const sl_value *value) {
    return &pass->tensors[value->id];
}

/* Whether the device makes the node's results, or this value. */
bool sl_ov_computes(const sl_ov_pass *pass, const sl_node *node);
bool sl_ov_makes(const sl_ov_pass *pass, const sl_value *value);

/* The node's call on the pass's tensors. It is valid until the next one is made. */
sl_call sl_ov_call(const sl_ov_pass *pass, const sl_node *node, sl_status *st);

/* Sets the span's input of that index, which is padded if it is ragged. */
sl_code sl_ov_pass_take(sl_ov_pass *pass, size_t index, const sl_tensor *input, sl_status *st);
/* Once all inputs are set. It fails as the CPU would for their shapes. */
sl_code sl_ov_pass_run(sl_ov_pass *pass, int64_t limit_bytes, sl_status *st);
/* The most bytes that are in use at one time, if the values have these sizes. */
int64_t sl_ov_peak_bytes(const sl_ov_pass *pass, sl_symbol_lookup *lookup, void *context);
