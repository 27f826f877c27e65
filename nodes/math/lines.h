/* A dense tensor seen as lines along one axis. */
#pragma once

#include "engine/op.h"

/* Element t of line (o, i) is number (o * length + t) * inner + i. */
typedef struct {
    int64_t outer, length, inner;
} sl_lines;

/* At run time, for an axis that reshape has checked. It may be negative. */
static inline sl_lines sl_lines_along(const sl_tensor *x, int64_t axis) {
    int at = (int)(axis < 0 ? axis + x->rank : axis);
    return (sl_lines){sl_dim_product(NULL, x->shape, at), x->shape[at],
                      sl_dim_product(NULL, x->shape + at + 1, x->rank - at - 1)};
}

/* Up to `most` neighbouring lines, which a loop can walk side by side. */
typedef struct {
    int64_t first; /* the element at which the first of them starts */
    int64_t count;
} sl_strip;

static inline int64_t sl_strip_count(sl_lines lines, int64_t most) {
    return lines.outer * ((lines.inner + most - 1) / most);
}

static inline sl_strip sl_strip_at(sl_lines lines, int64_t most, int64_t index) {
    int64_t across = (lines.inner + most - 1) / most, column = index % across * most;
    return (sl_strip){index / across * lines.length * lines.inner + column,
                      SL_MIN(most, lines.inner - column)};
}

/* map_axis for an operator that mixes input 0 along one axis, which may be negative. */
static inline int sl_lines_map_axis(const sl_tensor *x, int64_t along, int axis) {
    return axis == along || axis == along + x->rank ? SL_AXIS_MIXED : axis;
}
