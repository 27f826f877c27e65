/* The operands and attributes of a `batch_normalization` node. */
#pragma once

#include "nodes/spatial/ops.h"

enum {
    SL_BATCH_NORM_X,
    SL_BATCH_NORM_SCALE,
    SL_BATCH_NORM_BIAS,
    SL_BATCH_NORM_MEAN,
    SL_BATCH_NORM_VARIANCE,
    SL_BATCH_NORM_OPERANDS,
};
enum { SL_BATCH_NORM_EPSILON };

/* One channel becomes (x - mean) * factor + bias. */
typedef struct {
    double mean, factor, bias;
} sl_batch_norm_terms;

/* Reads all of in[] but x. */
sl_batch_norm_terms sl_batch_norm_channel(const sl_tensor *const in[], const sl_attr attr[],
                                          int64_t channel);
