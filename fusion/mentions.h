/* Whether a value depends on a symbol. */
#pragma once

#include "engine/plan.h"

static inline bool sl_dims_mention(const sl_graph *graph, const sl_dim dims[], int64_t count,
                                   sl_dim symbol) {
    for (int64_t i = 0; i < count; i++)
        if (sl_dim_mentions(graph->symbols, dims[i], symbol)) return true;
    return false;
}

static inline bool sl_shape_mentions(const sl_graph *graph, const sl_value *value, sl_dim symbol) {
    return value->tensor.rank == SL_UNKNOWN_RANK ||
           sl_dims_mention(graph, value->tensor.shape, value->tensor.rank, symbol);
}

static inline bool sl_contents_mention(const sl_graph *graph, const sl_value *value,
                                       sl_dim symbol) {
    return value->symbolic &&
           sl_dims_mention(graph, value->tensor.data, sl_tensor_count(&value->tensor), symbol);
}

/* Its size depends on the rows, but no axis holds them. */
static inline bool sl_value_is_tangled(const sl_graph *graph, const sl_value *value) {
    return value->row_axis == SL_NO_ROWS &&
           sl_shape_mentions(graph, value, graph->spaces.items[value->row_space].symbol);
}

/* Whether it can be joined and cut along with the stage's rows. */
static inline bool sl_value_fits_stage(const sl_graph *graph, const sl_value *value,
                                       const sl_stage *stage) {
    if (value->row_axis == SL_NO_ROWS) return !sl_value_is_tangled(graph, value);
    return value->row_space == stage->space || stage->kind == SL_STAGE_BY_PART;
}
