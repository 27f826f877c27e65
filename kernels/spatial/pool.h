/* The largest element or the mean of each window. */
#pragma once

#include "engine/dtype.h"
#include "kernels/spatial/window.h"

typedef enum {
    SL_POOL_MAX,         /* NaN if any element is */
    SL_POOL_MEAN,        /* of the taps inside x */
    SL_POOL_PADDED_MEAN, /* in which the padding counts as zeros */
    /* Where the first largest element lies in x, as int64; -1 if the window sees only padding. */
    SL_POOL_PLACE,
    SL_POOL_REVERSED_PLACE, /* the same, with the first spatial axis varying fastest */
} sl_pool_kind;

/* x and y are dense [planes, ...spatial axes, channels], and y is not empty. Where channels come
 * first, they count among the planes. */
typedef struct {
    sl_pool_kind kind;
    sl_dtype dtype;
    int64_t planes, channels;
    sl_sliding_axis axes[SL_SLIDING_AXES];
    const void *x;
    void *y;
    int threads;
    void *scratch; /* sl_pool_scratch_bytes of it */
} sl_pool;

size_t sl_pool_scratch_bytes(const sl_pool *pool);
void sl_pool_run(const sl_pool *pool);
