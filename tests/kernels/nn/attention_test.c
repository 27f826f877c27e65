#include "kernels/nn/attention.h"

#include <math.h>
#include <stdio.h>

#include "tests/support.h"

enum { MOST = 150, STRIDE = 83 };

static double reference(const sl_attention_head *h, int64_t query, int64_t column) {
    double sum = 0, weights = 0;
    for (int64_t key = 0; key < h->keys; key++) {
        double score = 0;
        for (int64_t i = 0; i < h->depth; i++)
            score += (double)h->q[query * STRIDE + i] * h->k[key * STRIDE + i];
        double weight = exp(score * h->scale + h->key_bias[key] + h->bias[query * MOST + key]);
        sum += weight * h->v[key * STRIDE + column];
        weights += weight;
    }
    return sum / weights;
}

static void check(sl_attention_head head, uint64_t *seed) {
    static float qkv[3][MOST * STRIDE], out[MOST * STRIDE], key_bias[MOST], bias[MOST * MOST];
    for (int i = 0; i < 3; i++) sl_test_fill(qkv[i], SL_COUNT_OF(qkv[i]), seed);
    sl_test_fill(key_bias, MOST, seed);
    sl_test_fill(bias, SL_COUNT_OF(bias), seed);
    for (size_t i = 0; i < SL_COUNT_OF(out); i++) out[i] = -7;
    key_bias[1] = -INFINITY;
    head = (sl_attention_head){head.gemm, head.softmax, head.queries, head.keys, head.depth, qkv[0],
                               qkv[1],    qkv[2],       out,          STRIDE,    STRIDE,     STRIDE,
                               0.3f,      key_bias,     bias,         MOST};
    sl_buffer *scratch = sl_buffer_create(sl_attention_scratch_bytes(head.keys, head.depth));
    sl_attention_run(&head, scratch->data);
    sl_buffer_release(scratch);
    for (int64_t i = 0; i < (int64_t)SL_COUNT_OF(out); i++) {
        bool written = i / STRIDE < head.queries && i % STRIDE < head.depth;
        if (written && i % 7 != 0) continue;
        /* A weighted mean of numbers below 1, with weights good to about 1e-6. */
        double want = written ? reference(&head, i / STRIDE, i % STRIDE) : -7;
        if (!(fabs(out[i] - want) <= 1e-5))
            fail_msg("element %lld is %g, not %g", (long long)i, out[i], want);
    }
}

static void every_variant_matches_the_formula(void **state) {
    (void)state;
    static const int64_t sizes[][3] = {{1, 1, 1},    {1, 70, 64},  {5, 5, 32},
                                       {17, 16, 26}, {25, 33, 80}, {49, 150, 16}};
    uint64_t seed = 5;
    for (size_t v = 0; sl_gemm_variants[v].name; v++) {
        if (sl_gemm_variants[v].needs & ~sl_cpu_features()) {
            printf("skipped %s: this CPU lacks it\n", sl_gemm_variants[v].name);
            continue;
        }
        for (size_t s = 0; s < SL_COUNT_OF(sizes); s++)
            check((sl_attention_head){sl_gemm_variants[v].kernels, sl_softmax_variants[v].kernels,
                                      sizes[s][0], sizes[s][1], sizes[s][2]},
                  &seed);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_variant_matches_the_formula)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
