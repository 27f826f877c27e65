/* Counting through a grid in row-major order while following two offsets. */
#pragma once

#include "kernels/copy/copy.h"

typedef struct {
    int64_t size, stride[2];
} sl_walk_axis;

/* A zeroed grid has one point. */
typedef struct {
    int rank;
    sl_walk_axis axes[SL_COPY_MAX_RANK];
} sl_grid;

/* Adds an innermost axis, which vanishes if it has one entry or carries on the axis before it. */
static inline void sl_grid_push(sl_grid *grid, sl_walk_axis axis) {
    if (axis.size == 1) return;
    if (grid->rank > 0) {
        const sl_walk_axis *outer = &grid->axes[grid->rank - 1];
        if (outer->stride[0] == axis.stride[0] * axis.size &&
            outer->stride[1] == axis.stride[1] * axis.size) {
            axis.size *= outer->size;
            grid->rank--;
        }
    }
    grid->axes[grid->rank++] = axis;
}

/* Takes the innermost axis off; one of a single entry where none is left. */
static inline sl_walk_axis sl_grid_pop(sl_grid *grid) {
    return grid->rank > 0 ? grid->axes[--grid->rank] : (sl_walk_axis){.size = 1};
}

static inline int64_t sl_grid_count(const sl_grid *grid) {
    int64_t count = 1;
    for (int a = 0; a < grid->rank; a++) count *= grid->axes[a].size;
    return count;
}

typedef struct {
    const sl_grid *grid;
    int64_t at[SL_COPY_MAX_RANK];
    int64_t offset[2];
} sl_walk;

static inline void sl_walk_move(sl_walk *walk, int axis, int64_t steps) {
    walk->at[axis] += steps;
    for (int i = 0; i < 2; i++) walk->offset[i] += steps * walk->grid->axes[axis].stride[i];
}

static inline sl_walk sl_walk_from(const sl_grid *grid, int64_t point) {
    sl_walk walk = {.grid = grid};
    for (int a = grid->rank - 1; a >= 0 && point > 0; a--) {
        sl_walk_move(&walk, a, point % grid->axes[a].size);
        point /= grid->axes[a].size;
    }
    return walk;
}

/* After the last point comes the first. */
static inline void sl_walk_next(sl_walk *walk) {
    for (int a = walk->grid->rank - 1; a >= 0; a--) {
        if (walk->at[a] + 1 < walk->grid->axes[a].size) {
            sl_walk_move(walk, a, 1);
            return;
        }
        sl_walk_move(walk, a, -walk->at[a]);
    }
}
