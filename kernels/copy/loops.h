/* The inner loops of copy.c and take.c. Strides and offsets here are in bytes. */
#pragma once

#include <stdbool.h>

#include "kernels/copy/copy.h"
#include "kernels/cpu.h"

enum { SL_LINE_BYTES = 64 };

/* A grid of items of `bytes` each. */
typedef struct {
    char *to;
    const char *from;
    size_t bytes;
    sl_copy_axis rows, columns;
    /* A hint to write past the caches, where `to` and all that is written are whole lines. Call
     * `drain` after the last tile. */
    bool streams;
    int64_t ahead; /* if not 0, a hint to fetch the source this many bytes before it is read */
} sl_tile;

typedef struct {
    void (*tile)(const sl_tile *tile);
    /* The same where bytes, columns.to and rows.from are all 1, 2, 4 or 8. */
    void (*transpose)(const sl_tile *tile);
    /* Lays the items at from + offsets[i] end to end. */
    void (*collect)(char *to, const char *from, const int64_t offsets[], int64_t count,
                    size_t bytes);
    /* Puts what this thread has streamed in order before its later writes. */
    void (*drain)(void);
} sl_copy_loops;

extern const sl_copy_loops sl_copy_loops_c;
extern const sl_variant sl_copy_loops_variants[];

/* A rough time for moving one item, for sl_parallel. */
static inline double sl_copy_item_ns(size_t bytes) { return 0.25 + (double)bytes / 32; }
