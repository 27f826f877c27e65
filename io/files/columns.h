/* What a writer needs to know of a pipeline's outputs. It outlives the plan that it came from. */
#pragma once

#include "engine/graph.h"

typedef struct {
    const char *name;
    size_t index;   /* among the graph's outputs */
    int row_axis;   /* or SL_NO_ROWS */
    int kind;       /* the same for outputs whose rows correspond; SL_NO_ROWS without rows */
    bool aligned;   /* its rows are the input's */
    sl_tensor type; /* as planned, with 0 for a size that is not fixed */
} sl_column;

/* A zeroed one is empty. */
typedef struct {
    sl_column *items;
    size_t count;
    int kinds;                /* of rows, numbered from 0 */
    const sl_column *aligned; /* the first that is, or NULL */
    sl_region region;
} sl_columns;

/* Of the outputs at `indices`, or of all for NULL. Deinit is due after a failure too. */
sl_code sl_columns_init(sl_columns *columns, const sl_graph *graph, const size_t indices[],
                        size_t count, sl_status *st);
void sl_columns_deinit(sl_columns *columns);
/* Whether `columns`, of all outputs of some graph, would do for this one. */
bool sl_columns_fit(const sl_columns *columns, const sl_graph *graph);
/* How many rows of that kind the graph's outputs hold; 1 if no column is of that kind. */
int64_t sl_columns_rows(const sl_columns *columns, const sl_tensor outputs[], int kind);

/* The axis of output `index` that has its rows, or SL_NO_ROWS. */
int sl_output_row_axis(const sl_graph *graph, size_t index);
bool sl_outputs_have_rows(const sl_graph *graph);
/* Whether it has one row for each of the input's. */
bool sl_output_is_aligned(const sl_graph *graph, size_t index);
