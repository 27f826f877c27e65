#include "kernels/nn/attention.h"

#include <math.h>
#include <stdio.h>

#include "tests/support.h"

enum { MOST = 150, STRIDE = 83 };

static float q[MOST * STRIDE], k[MOST * STRIDE], v[MOST * STRIDE], out[MOST * STRIDE];
static float key_bias[MOST], bias[MOST * MOST];

static sl_attention_head random_head(int64_t queries, int64_t keys, int64_t depth) {
    static uint64_t seed = 5;
    sl_test_fill(q, SL_COUNT_OF(q), &seed);
    sl_test_fill(k, SL_COUNT_OF(k), &seed);
    sl_test_fill(v, SL_COUNT_OF(v), &seed);
    sl_test_fill(key_bias, MOST, &seed);
    sl_test_fill(bias, SL_COUNT_OF(bias), &seed);
    key_bias[1] = -INFINITY;
    return (sl_attention_head){queries, keys,   depth,  q,    k,        v,    out,
                               STRIDE,  STRIDE, STRIDE, 0.3f, key_bias, bias, MOST};
}

/* The scores stay small, so nothing need be taken off them. */
static void reference(const sl_attention_head *h, int64_t query, double out_row[STRIDE]) {
    double weights[MOST], total = 0;
    bool blind = true;
    for (int64_t key = 0; key < h->keys; key++) {
        double dot = 0, added = h->key_bias ? key_bias[key] : 0;
        added += h->bias ? bias[query * h->bias_stride + key] : 0;
        for (int64_t i = 0; i < h->depth; i++)
            dot += (double)q[query * STRIDE + i] * k[key * STRIDE + i];
        total += weights[key] = exp(dot * h->scale + added);
        blind &= added == -INFINITY;
    }
    bool undefined = !(total > 0 && total < INFINITY);
    bool zeroed = h->zeroing == SL_ZERO_NAN || (h->zeroing == SL_ZERO_BLIND && blind);
    for (int64_t i = 0; i < h->depth; i++) out_row[i] = 0;
    for (int64_t key = 0; key < h->keys; key++) {
        double weight = !undefined ? weights[key] / total : zeroed ? 0 : NAN;
        for (int64_t i = 0; i < h->depth; i++) out_row[i] += weight * v[key * STRIDE + i];
    }
}

static void check_variant(const sl_variant *variant, const sl_attention_head *head) {
    for (size_t i = 0; i < SL_COUNT_OF(out); i++) out[i] = -7;
    sl_buffer *scratch = sl_buffer_create(sl_attention_scratch_bytes(head->keys, head->depth));
    ((const sl_attention_kernels *)variant->kernels)->run(head, scratch->data);
    sl_buffer_release(scratch);
    for (int query = 0; query < MOST; query++) {
        double want[STRIDE];
        for (int i = 0; i < STRIDE; i++) want[i] = -7;
        if (query < head->queries) reference(head, query, want);
        /* A weighted mean of numbers below 1, with weights good to about 1e-6. */
        for (int i = 0; i < STRIDE; i++) {
            float got = out[query * STRIDE + i];
            if (isnan(want[i]) ? !isnan(got) : !(fabs(got - want[i]) <= 1e-5))
                fail_msg("%s: [%d, %d] is %g, not %g", variant->name, query, i, got, want[i]);
        }
    }
}

static void check(sl_attention_head head) {
    for (const sl_variant *variant = sl_attention_variants; variant->name; variant++)
        if (!(variant->needs & ~sl_cpu_features())) check_variant(variant, &head);
}

static void every_size_matches_the_formula(void **state) {
    (void)state;
    static const int64_t sizes[][3] = {{1, 1, 1},    {1, 70, 64},   {5, 5, 32}, {17, 16, 26},
                                       {25, 33, 80}, {49, 150, 16}, {40, 9, 7}, {64, 32, 3},
                                       {65, 65, 8},  {150, 2, 17}};
    for (size_t s = 0; s < SL_COUNT_OF(sizes); s++)
        check(random_head(sizes[s][0], sizes[s][1], sizes[s][2]));
}

static void either_bias_may_be_absent_or_shared(void **state) {
    (void)state;
    sl_attention_head head = random_head(21, 35, 20);
    head.bias_stride = 0;
    check(head);
    head.key_bias = NULL;
    check(head);
    head.bias = NULL;
    check(head);
}

static void undefined_weights_touch_only_their_own_query(void **state) {
    (void)state;
    for (sl_zeroing zeroing = SL_ZERO_NONE; zeroing <= SL_ZERO_BLIND; zeroing++) {
        sl_attention_head head = random_head(70, 11, 12);
        head.zeroing = zeroing;
        for (int key = 0; key < head.keys; key++)
            bias[3 * MOST + key] = bias[69 * MOST + key] = -INFINITY;
        q[20L * STRIDE] = NAN;
        bias[66 * MOST + 10] = INFINITY;
        check(head);
        v[STRIDE + 5] = INFINITY; /* of the masked key: even a weight of 0 makes NaN of it */
        check(head);
    }
}

int main(void) {
    for (const sl_variant *variant = sl_attention_variants; variant->name; variant++)
        if (variant->needs & ~sl_cpu_features())
            printf("skipped %s: this CPU lacks it\n", variant->name);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_size_matches_the_formula),
        cmocka_unit_test(either_bias_may_be_absent_or_shared),
        cmocka_unit_test(undefined_weights_touch_only_their_own_query),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
