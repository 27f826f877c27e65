/* Chooses the way for a product of run-time matrices. Where an operand is transposed or has gaps,
 * the ways are timed once for each bucket of like products, and the process keeps the outcome. */
#pragma once

#include "kernels/nn/gemm.h"

typedef struct {
    const char *untimed;     /* why no timing played a part, or NULL */
    double ns[SL_GEMM_WAYS]; /* as sl_gemm_ways, for the sample; 0 for a way that did not run */
    int64_t count, m, k, n;  /* the sample: the part of the batch that was timed */
} sl_gemm_timings;

/* Tuning is on at first. Without it our own kernel does all that it is the backend for, so that an
 * answer is the same to the bit in any run, batch and team. */
void sl_gemm_set_tuning(bool on);

/* A way that accepts the product. Any thread may ask, and none waits for another. The first to ask
 * for a bucket spends a few milliseconds and overwrites C. out_timings may be NULL. */
const sl_gemm_way *sl_gemm_choose_way(const sl_gemm_product *product, sl_gemm_timings *out_timings);
