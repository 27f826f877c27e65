/* Walks a dense float32 output together with operands of any strides, and hands out runs that are
 * contiguous in all of them. The output is cut into boxes that suit every operand's layout; one
 * that lies across the output is copied into a small buffer, a box at a time. */
#pragma once

#include "engine/tensor.h"

enum { SL_TILED_OPERANDS = 12 };

typedef enum {
    SL_READ_IN_PLACE,
    SL_READ_ONE, /* one number stands for a whole run; never so for all operands */
    SL_READ_BUFFERED,
} sl_reading;

typedef struct {
    int64_t size, extent;               /* of the output, and of a box */
    int64_t out, in[SL_TILED_OPERANDS]; /* strides */
    int64_t step[SL_TILED_OPERANDS]; /* strides in what the runs read: the operand or its buffer */
} sl_tiled_axis;

typedef struct {
    int count, rank;
    int run_rank;                    /* a run covers a box on this many axes */
    sl_tiled_axis axes[SL_MAX_RANK]; /* merged where they can be, innermost first */
    const float *data[SL_TILED_OPERANDS];
    sl_reading reading[SL_TILED_OPERANDS];
    int64_t buffer_at[SL_TILED_OPERANDS]; /* in floats */
    int64_t buffer_floats;                /* that one thread needs; whole cache lines */
    int64_t boxes, box_floats;
    bool exceeds_caches; /* the output does, and so will operands of its size */
} sl_tiling;

/* Computes n elements at y from as many of each operand, or one where it is SL_READ_ONE. */
typedef void sl_run_kernel(void *context, float *y, const float *const in[], int64_t n);

/* The operands broadcast to `out`, which is not empty and needs no data yet. */
void sl_tiling_init(sl_tiling *tiling, const sl_tensor *out, const sl_tensor in[], int count,
                    int threads);
/* Does boxes first..end-1 of the output at y. */
void sl_tiling_run(const sl_tiling *tiling, float *y, int64_t first, int64_t end, float *buffer,
                   sl_run_kernel *kernel, void *context);
