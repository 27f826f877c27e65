/* One head's attention over one text, in float32: softmax(scale * Q K^T + bias) V. */
#pragma once

#include "kernels/math/softmax.h"
#include "kernels/nn/gemm_kernels.h"

/* Which queries get weights of 0 where softmax gives NaN. A blind one has a bias of -inf for all
 * keys. */
typedef enum { SL_ZERO_NONE, SL_ZERO_NAN, SL_ZERO_BLIND } sl_zeroing;

typedef struct {
    const sl_gemm_kernels *gemm;
    const sl_softmax_kernels *softmax;
    int64_t queries, keys, depth; /* all at least 1 */
    const float *q, *k, *v;       /* a token's `depth` numbers are neighbours */
    float *out;
    int64_t q_stride, kv_stride, out_stride; /* from token to token */
    float scale;
    const float *key_bias; /* one for each key, or NULL */
    const float *bias;     /* likewise, for each query; or NULL */
    int64_t bias_stride;
    sl_zeroing zeroing;
} sl_attention_head;

/* It takes a few queries at a time, so this grows with the number of keys and not with its square.
 * A multiple of SL_ALIGNMENT. */
size_t sl_attention_scratch_bytes(int64_t keys, int64_t depth);
void sl_attention_run(const sl_attention_head *head, void *scratch);
