/* The k best numbers of a dense line, in order. Ties go to the lower index, NaN counts as the
 * largest number, and -0 equals 0.
 *
 * One pass at the speed of memory finds the best of each block. The k best numbers all lie in the k
 * best blocks and reach the last of those, so only these blocks are read again, through a threshold
 * filter. The order of the input hardly changes the time. */
#pragma once

#include "engine/dtype.h"
#include "kernels/select/loops.h"

enum { SL_TOP_K_LONGEST = INT32_MAX - SL_RANKING_SLACK }; /* places have 32 bits */

/* Ranks float32 by a function that never decreases, or is NaN throughout, while applying it to few
 * of the numbers. Those that it makes equal are ties. */
typedef struct {
    /* Optional. Called first, with numbers among which is the line's best. */
    void (*begin)(void *context, int64_t line, const float *bests, int64_t count);
    void (*apply)(void *context, int64_t line, float *y, const float *x,
                  int64_t n); /* y may be x */
    void *context;
} sl_rescale;

typedef struct {
    const sl_select_kernels *kernels;
    sl_dtype dtype;
    bool largest;
    int64_t length, k;
    int64_t block;        /* 0 where blocks would rule out too little */
    size_t scratch_bytes; /* a multiple of 64 */
    double line_ns;       /* a rough guess */
    sl_rescale rescale;   /* none, unless the caller sets it */
} sl_top_k_plan;

/* For 1 <= k <= length <= SL_TOP_K_LONGEST. */
sl_top_k_plan sl_top_k_plan_for(sl_dtype dtype, bool largest, int64_t length, int64_t k);

/* Ranks 1 <= n <= plan->length numbers and gives the best k, or all if there are fewer. The result
 * lies in the scratch. `line` is only passed on to the rescaling. */
sl_ranking sl_top_k(const sl_top_k_plan *plan, const void *x, int64_t n, int64_t line,
                    void *scratch);
