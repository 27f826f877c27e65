/* A window that slides over up to three spatial axes. */
#pragma once

#include "engine/status.h"

enum { SL_SLIDING_AXES = 3 };

/* One axis. Tap t of output o reads o * stride + t * dilation - before, which may lie outside
 * 0..in-1. Axes that are not needed come first, with sizes of 1. */
typedef struct {
    int64_t in, out, taps, stride, dilation, before, after;
} sl_sliding_axis;

#define SL_UNUSED_AXIS ((sl_sliding_axis){1, 1, 1, 1, 1})

static inline int64_t sl_tap_at(const sl_sliding_axis *axis, int64_t out, int64_t tap) {
    return out * axis->stride + tap * axis->dilation - axis->before;
}

typedef struct {
    int64_t first, end;
} sl_interval;

/* Those i below `count` for which start + i * step lies in 0..size-1. */
static inline sl_interval sl_steps_inside(int64_t start, int64_t step, int64_t count,
                                          int64_t size) {
    if (size <= 0) return (sl_interval){0, 0};
    if (start >= 0 && start + (count - 1) * step < size) return (sl_interval){0, count};
    int64_t first = start >= 0 ? 0 : SL_MIN((step - 1 - start) / step, count);
    int64_t end = start >= size ? 0 : SL_MIN((size - start + step - 1) / step, count);
    return (sl_interval){first, SL_MAX(first, end)};
}

/* The taps of an output that do not read padding. */
static inline sl_interval sl_taps_inside(const sl_sliding_axis *axis, int64_t out) {
    return sl_steps_inside(sl_tap_at(axis, out, 0), axis->dilation, axis->taps, axis->in);
}

/* Of `count` outputs from `first` on, and counting from there, those that read no padding. */
static inline sl_interval sl_outputs_inside(const sl_sliding_axis *axis, int64_t first,
                                            int64_t count) {
    return sl_steps_inside(sl_tap_at(axis, first, 0), axis->stride, count,
                           axis->in - (axis->taps - 1) * axis->dilation);
}
