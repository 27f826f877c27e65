#include "kernels/nn/attention.h"

#include <math.h>

#include "engine/tensor.h"

size_t sl_attention_scratch_bytes(int64_t keys, int64_t depth) {
    int64_t rows = sl_dim_add(NULL, sl_dim_add(NULL, keys, depth), 2L * SL_ATTENTION_SLACK);
    return (size_t)sl_dim_mul(NULL, rows, SL_ATTENTION_GROUP * sizeof(float));
}

static float biased(const sl_attention_head *head, int64_t query, int64_t key, float score) {
    if (head->key_bias) score += head->key_bias[key];
    return head->bias ? score + head->bias[query * head->bias_stride + key] : score;
}

static bool is_blind(const sl_attention_head *head, int64_t query) {
    for (int64_t key = 0; key < head->keys; key++)
        if (biased(head, query, key, 0) != -INFINITY) return false;
    return true;
}

/* NULL stands for weights of 0, which still make NaN of a value that is not finite. */
static void mix_values(const sl_attention_head *head, int64_t query, const float *weights) {
    float *out = head->out + query * head->out_stride;
    for (int64_t i = 0; i < head->depth; i++) out[i] = 0;
    for (int64_t key = 0; key < head->keys; key++) {
        const float weight = weights ? weights[key] : 0, *v = head->v + key * head->kv_stride;
        for (int64_t i = 0; i < head->depth; i++) out[i] += weight * v[i];
    }
}

void sl_attention_mend(const sl_attention_head *head, int64_t query) {
    if (head->zeroing == SL_ZERO_NAN || (head->zeroing == SL_ZERO_BLIND && is_blind(head, query)))
        mix_values(head, query, NULL);
}

static void run(const sl_attention_head *head, void *scratch) {
    float *weights = scratch;
    for (int64_t query = 0; query < head->queries; query++) {
        const float *q = head->q + query * head->q_stride;
        float largest = -INFINITY, sum = 0;
        for (int64_t key = 0; key < head->keys; key++) {
            float dot = 0;
            for (int64_t i = 0; i < head->depth; i++)
                dot += q[i] * head->k[key * head->kv_stride + i];
            weights[key] = biased(head, query, key, dot * head->scale);
            largest = fmaxf(largest, weights[key]);
        }
        for (int64_t key = 0; key < head->keys; key++)
            sum += weights[key] = expf(weights[key] - largest);
        for (int64_t key = 0; key < head->keys; key++) weights[key] /= sum;
        mix_values(head, query, weights);
        if (isnan(sum)) sl_attention_mend(head, query);
    }
}

const sl_attention_kernels sl_attention_c = {run};
SL_DEFINE_VARIANTS(sl_attention_kernels, sl_attention);
