/* The transforms of Winograd's method for windows of 3 by 3, on vectors of channels.
 *
 * A tile of m by m outputs reads m + 2 by m + 2 inputs, which become as many points. Along each
 * axis, the points are values of polynomials at 0, +-1 and infinity for m = 2, and at 0, +-A, +-B
 * and infinity for m = 4. These A and B are exact in binary, and round less than 1 and 2 would. */
#pragma once

#include <stdint.h>

#include "kernels/cpu.h"

#define SL_WINOGRAD_A 0.625f
#define SL_WINOGRAD_B 1.5f
enum { SL_WINOGRAD_SIDE = 6, SL_WINOGRAD_POINTS = 36 }; /* at most */

/* Pixels are listed row by row, and point p of channel c is points[p * step + c]. */
typedef struct {
    void (*to_points)(int m, float *points, int64_t step, const float *const pixels[],
                      int64_t channels);
    void (*to_pixels)(int m, float *const pixels[], const float *points, int64_t step,
                      int64_t channels);
} sl_winograd_kernels;

extern const sl_winograd_kernels sl_winograd_c;
extern const sl_variant sl_winograd_variants[];

/* Along one axis, how much a tap of the filter adds to a point. */
double sl_winograd_filter_share(int m, int point, int tap);
