/* What a plan asks of whoever cuts a long sequence of rows into its requests. */
#pragma once

#include "engine/plan.h"

typedef struct {
    bool ordered; /* the stream has an end */
    /* It has state. A failed request leaves that as it was, so with only one open it can be sent
     * again in halves. */
    bool serial;
    bool holds_rows; /* in a window, where a bad one fails with every row that completes it */
    bool paced;      /* it has a rate limit */
    /* A request's texts are padded to its longest, and an output can show that. Unless each row is
     * sent on its own, its result depends on where the file happened to be cut. */
    bool padding_shows;
    int64_t stride;      /* the most input rows that make one of an output's */
    int64_t least_bytes; /* of the outputs, for each input row */
} sl_manner;

sl_manner sl_manner_of(const sl_plan *plan);
/* Whether its results are the same wherever the rows are cut. */
bool sl_plan_takes_any_cut(const sl_plan *plan);
/* Whether a row alone gets its answer, which company could change only by rounding or padding. */
bool sl_plan_takes_single_rows(const sl_plan *plan);
