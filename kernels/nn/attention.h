/* One head's attention over one text, in float32: softmax(scale * Q K^T + bias) V. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "kernels/cpu.h"

/* Which queries get weights of 0 where softmax gives NaN. A blind one has a bias of -inf for all
 * keys. */
typedef enum { SL_ZERO_NONE, SL_ZERO_NAN, SL_ZERO_BLIND } sl_zeroing;

typedef struct {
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

/* The most queries that a kernel takes at a time, and the most rows that it may write past the last
 * key's scores or the last number of the depth. */
enum { SL_ATTENTION_GROUP = 64, SL_ATTENTION_SLACK = 8 };

/* This grows with the number of keys and not with its square. A multiple of SL_ALIGNMENT. */
size_t sl_attention_scratch_bytes(int64_t keys, int64_t depth);

typedef struct {
    /* Scratch is aligned to SL_ALIGNMENT. */
    void (*run)(const sl_attention_head *head, void *scratch);
} sl_attention_kernels;

extern const sl_attention_kernels sl_attention_c;
extern const sl_variant sl_attention_variants[];

/* For the kernels, on a query whose softmax gave NaN: writes its result again if it is zeroed. */
void sl_attention_mend(const sl_attention_head *head, int64_t query);
