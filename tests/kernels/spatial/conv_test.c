#include "kernels/spatial/conv.h"

#include <math.h>
#include <stdio.h>

#include "kernels/spatial/depthwise.h"
#include "tests/support.h"

static int64_t pick(uint64_t *seed, int64_t least, int64_t most) {
    return least + (int64_t)(sl_test_random(seed) % (uint64_t)(most - least + 1));
}

static void check_taps(const sl_depthwise_kernels *kernels, int64_t channels, int64_t stride) {
    enum { COUNT = 19, ROOM = 2 + COUNT * 40 };
    uint64_t seed = 3;
    float x[ROOM], tap[40], want[ROOM], got[ROOM];
    sl_test_fill(x, ROOM, &seed);
    sl_test_fill(tap, 40, &seed);
    for (int i = 0; i < ROOM; i++) want[i] = got[i] = (float)(i % 3);
    sl_depthwise_c.add_tap(want + 1, x + 1, stride, tap, COUNT, channels);
    kernels->add_tap(got + 1, x + 1, stride, tap, COUNT, channels);
    for (int i = 0; i < ROOM; i++) assert_float_equal(got[i], want[i], 1e-6); /* one rounding */
}

static void every_variant_adds_taps_alike(void **state) {
    (void)state;
    for (const sl_variant *v = sl_depthwise_variants; v->name; v++) {
        if (v->needs & ~sl_cpu_features()) {
            printf("skipped %s: this CPU lacks it\n", v->name);
            continue;
        }
        for (int64_t channels = 1; channels <= 35; channels++)
            for (int64_t gap = 0; gap < 2; gap++) check_taps(v->kernels, channels, channels + gap);
    }
}

static double reference(const sl_conv *c, int64_t image, int64_t filter, int64_t position) {
    const sl_conv_shape s = c->shape;
    double sum = c->bias[filter];
    for (int64_t tap = 0; tap < s.taps; tap++) {
        int64_t offset = image * c->x.image_stride, taps = tap, outs = position;
        bool inside = true;
        for (int a = SL_SLIDING_AXES - 1; a >= 0; a--) {
            const sl_sliding_axis *axis = &c->axes[a];
            int64_t at =
                outs % axis->out * axis->stride + taps % axis->taps * axis->dilation - axis->before;
            inside &= at >= 0 && at < axis->in;
            offset += at * c->x.strides[a];
            outs /= axis->out;
            taps /= axis->taps;
        }
        for (int64_t k = 0; inside && k < s.channels; k++) {
            int64_t channel = filter / s.filters * s.channels + k;
            sum += (double)c->x.data[offset + channel * c->x.channel_stride] *
                   c->loose_weights[(filter * s.channels + k) * s.taps + tap];
        }
    }
    return c->activation == SL_ACTIVATION_RELU && sum < 0 ? 0 : sum;
}

/* Lays x out with its channels first or last, and some axes backwards. Returns its size. */
static int64_t random_strides(sl_conv *c, int64_t *out_first, uint64_t *seed) {
    const int64_t channels = c->shape.groups * c->shape.channels;
    const bool last = pick(seed, 0, 1);
    int64_t size = last ? channels : 1;
    *out_first = 0;
    for (int a = SL_SLIDING_AXES - 1; a >= 0; a--) {
        bool backwards = pick(seed, 0, 4) == 0;
        c->x.strides[a] = backwards ? -size : size;
        if (backwards) *out_first += (c->axes[a].in - 1) * size;
        size *= c->axes[a].in;
    }
    c->x.channel_stride = last ? 1 : size;
    c->x.image_stride = last ? size : size * channels;
    return c->images * c->x.image_stride;
}

static sl_conv random_conv(uint64_t *seed) {
    static const int64_t longest[] = {300, 20, 7};
    sl_conv c = {.shape = {pick(seed, 1, 3), pick(seed, 1, 18), pick(seed, 1, 4), 1}};
    if (pick(seed, 0, 2) == 0) c.shape = (sl_conv_shape){pick(seed, 0, 1) ? 1 : 21, 1, 1, 1};
    const int64_t count = pick(seed, 1, SL_SLIDING_AXES);
    const bool small = pick(seed, 0, 1);
    c.images = pick(seed, 1, small ? 60 : 2);
    for (int a = 0; a < SL_SLIDING_AXES; a++) {
        c.axes[a] = (sl_sliding_axis){1, 1, 1, 1, 1, 0};
        if (a < SL_SLIDING_AXES - count) continue;
        const int64_t most = small ? 3 : longest[count - 1];
        c.axes[a].in = pick(seed, 1, most);
        c.axes[a].out = pick(seed, 1, most);
        c.axes[a].taps = pick(seed, 1, 3);
        c.axes[a].stride = pick(seed, 1, 2);
        c.axes[a].dilation = pick(seed, 1, 2);
        c.axes[a].before = pick(seed, 0, 2);
        c.shape.taps *= c.axes[a].taps;
    }
    c.activation = pick(seed, 0, 1) ? SL_ACTIVATION_RELU : SL_ACTIVATION_NONE;
    c.threads = (int)pick(seed, 1, 2);
    return c;
}

static void compare(const sl_conv *c, int64_t filters, int64_t positions, int round) {
    for (int64_t i = 0; i < c->images * filters * positions; i++) {
        double want = reference(c, i / positions / filters, i / positions % filters, i % positions);
        if (!(fabs(c->y[i] - want) <= 1e-5)) /* at most 108 products below 1 */
            fail_msg("round %d: element %lld is %g, not %g", round, (long long)i, c->y[i], want);
    }
}

static void check(sl_conv c, int round, uint64_t *seed) {
    const int64_t filters = c.shape.groups * c.shape.filters;
    const int64_t positions = c.axes[0].out * c.axes[1].out * c.axes[2].out;
    int64_t first, size = random_strides(&c, &first, seed);
    sl_tensor tensors[] = {
        sl_test_tensor(SL_F32, NULL, SL_DIMS(size)),
        sl_test_tensor(SL_F32, NULL, SL_DIMS(filters, c.shape.channels, c.shape.taps)),
        sl_test_tensor(SL_F32, NULL, SL_DIMS(filters)),
        sl_test_tensor(SL_F32, NULL, SL_DIMS(c.images, filters, positions)),
    };
    c.x.data = (const float *)tensors[0].data + first;
    c.loose_weights = tensors[1].data;
    c.bias = tensors[2].data;
    c.y = tensors[3].data;
    sl_status st;
    sl_conv_weights *weights = NULL;
    if (round % 2) assert_ok(sl_conv_weights_create(c.shape, c.loose_weights, &weights, &st));
    void *cache = NULL;
    c.weights = weights;
    c.cache = &cache;
    sl_buffer *scratch = sl_buffer_create(sl_conv_scratch_bytes(&c));
    c.scratch = scratch->data;
    assert_ok(sl_conv_run(&c, &st));
    compare(&c, filters, positions, round);
    sl_buffer_release(scratch);
    if (cache) sl_gemm_cache_destroy(cache);
    sl_conv_weights_destroy(weights);
    for (size_t i = 0; i < SL_COUNT_OF(tensors); i++) sl_tensor_release(&tensors[i]);
}

static void any_window_layout_and_team_matches_the_formula(void **state) {
    (void)state;
    uint64_t seed = 11;
    for (int round = 0; round < 300; round++) check(random_conv(&seed), round, &seed);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_variant_adds_taps_alike),
        cmocka_unit_test(any_window_layout_and_team_matches_the_formula),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
