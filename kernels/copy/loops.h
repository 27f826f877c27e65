/* The inner loops of copy.c and take.c. Strides and offsets here are in bytes. */
#pragma once

#include "kernels/copy/copy.h"
#include "kernels/cpu.h"

/* A grid of items of `bytes` each. */
typedef struct {
    char *to;
    const char *from;
    size_t bytes;
    sl_copy_axis rows, columns;
} sl_tile;

typedef struct {
    void (*tile)(const sl_tile *tile);
    /* The same where bytes, columns.to and rows.from are all 4. */
    void (*transpose)(const sl_tile *tile);
    /* Lays the items at from + offsets[i] end to end. */
    void (*collect)(char *to, const char *from, const int64_t offsets[], int64_t count,
                    size_t bytes);
} sl_copy_loops;

extern const sl_copy_loops sl_copy_loops_c;
extern const sl_variant sl_copy_loops_variants[];

/* A rough time for moving one item, for sl_parallel. */
static inline double sl_copy_item_ns(size_t bytes) { return 0.25 + (double)bytes / 32; }
