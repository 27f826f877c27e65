/* Copying the elements that a list of indices picks: the loop under every kind of gather. */
#pragma once

#include <stdbool.h>

#include "kernels/copy/copy.h"

/* An axis of the result, with the elements that one step along it moves in `from` and `indices`. */
typedef struct {
    int64_t size, from, indices;
} sl_take_axis;

/* An axis of `from` that an index chooses along. */
typedef struct {
    int64_t size, from;
} sl_take_choice;

typedef struct {
    void *to; /* dense, with the sizes of `axes` */
    const void *from;
    size_t element_bytes;
    int rank;
    sl_take_axis axes[SL_COPY_MAX_RANK];

    /* Each element of the result has `depth` adjacent indices, one for each choice. They must lie
     * within -size..size-1; negative ones count from the end. */
    const void *indices;
    bool wide; /* int64_t, not int32_t */
    int depth;
    sl_take_choice choices[SL_COPY_MAX_RANK];

    /* If not NULL, the element given wherever an index equals `padding`, which may be any number.
     */
    const void *blank;
    int64_t padding;
} sl_take;

static inline int64_t sl_take_index(const sl_take *take, int64_t at) {
    return take->wide ? ((const int64_t *)take->indices)[at] : ((const int32_t *)take->indices)[at];
}

/* Copies with a team of up to `threads`. */
void sl_take_run(const sl_take *take, int threads);
