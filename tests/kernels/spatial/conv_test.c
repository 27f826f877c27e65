#include "kernels/spatial/conv.h"

#include <math.h>
#include <stdio.h>

#include "kernels/nn/narrow.h"
#include "kernels/spatial/blocked.h"
#include "kernels/spatial/depthwise.h"
#include "kernels/spatial/winograd_kernels.h"
#include "tests/support.h"

static int64_t pick(uint64_t *seed, int64_t least, int64_t most) {
    return least + (int64_t)(sl_test_random(seed) % (uint64_t)(most - least + 1));
}

static bool can_run(const sl_variant *v) {
    const bool lacks = v->needs & ~sl_cpu_features();
    if (lacks) printf("skipped %s: this CPU lacks it\n", v->name);
    return !lacks;
}

static void check_taps(const sl_depthwise_kernels *kernels, int64_t count, int64_t channels,
                       int64_t step) {
    enum { ROOM = 1000 };
    uint64_t seed = 3;
    float x[ROOM], weights[ROOM], want[ROOM], got[ROOM];
    sl_test_fill(x, ROOM, &seed);
    sl_test_fill(weights, ROOM, &seed);
    for (int i = 0; i < ROOM; i++) want[i] = got[i] = (float)(i % 3);
    sl_depthwise_run run = {want + 1, x + 1, weights,      count,
                            channels, step,  {2, 90, 200}, {3, 7, 40}};
    sl_depthwise_c.add_taps(&run);
    run.y = got + 1;
    kernels->add_taps(&run);
    for (int i = 0; i < ROOM; i++) assert_float_equal(got[i], want[i], 2e-6); /* six roundings */
}

static void every_variant_adds_taps_alike(void **state) {
    (void)state;
    for (const sl_variant *v = sl_depthwise_variants; v->name; v++) {
        if (!can_run(v)) continue;
        for (int64_t channels = 1; channels <= 35; channels++)
            for (int64_t gap = 0; gap < 2; gap++)
                check_taps(v->kernels, 15, channels, channels + gap);
        for (int64_t count = 0; count < 200; count += 13) check_taps(v->kernels, count, 1, 1);
    }
}

static void check_transforms(const sl_winograd_kernels *kernels, int m, int64_t channels) {
    enum { STEP = 37, ROOM = SL_WINOGRAD_POINTS * STEP };
    uint64_t seed = 5;
    float from[ROOM], to[2][2][ROOM] = {{{0}}};
    sl_test_fill(from, ROOM, &seed);
    for (int k = 0; k < 2; k++) {
        const float *in[SL_WINOGRAD_POINTS];
        float *out[SL_WINOGRAD_POINTS];
        for (ptrdiff_t p = 0; p < SL_WINOGRAD_POINTS; p++) {
            in[p] = from + p * STEP;
            out[p] = to[k][1] + p * STEP;
        }
        (k ? kernels : &sl_winograd_c)->to_points(m, to[k][0], STEP, in, channels);
        (k ? kernels : &sl_winograd_c)->to_pixels(m, out, from, STEP, channels);
    }
    for (int i = 0; i < 2 * ROOM; i++) /* sums are below 70 */
        assert_float_equal(to[1][i / ROOM][i % ROOM], to[0][i / ROOM][i % ROOM], 1e-5);
}

static void every_variant_transforms_tiles_alike(void **state) {
    (void)state;
    for (const sl_variant *v = sl_winograd_variants; v->name; v++) {
        if (!can_run(v)) continue;
        for (int64_t channels = 1; channels <= 35; channels += 2)
            for (int m = 2; m <= 4; m += 2) check_transforms(v->kernels, m, channels);
    }
}

static double reference(const sl_conv *c, int64_t image, int64_t filter, int64_t position) {
    const sl_conv_shape s = c->shape;
    double sum = 0;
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
    sum = sum * (c->scale ? c->scale[filter] : 1) + c->bias[filter];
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
    c.channels_last = pick(seed, 0, 1);
    return c;
}

static sl_conv random_pointwise(uint64_t *seed) {
    sl_conv c = random_conv(seed);
    c.shape.taps = 1;
    for (int a = 0; a < SL_SLIDING_AXES; a++)
        c.axes[a] = (sl_sliding_axis){c.axes[a].in, c.axes[a].in, 1, 1, 1};
    return c;
}

static sl_conv random_three_by_three(uint64_t *seed) {
    sl_conv c = {{1, pick(seed, 2, 18), pick(seed, 1, 12), 9}, pick(seed, 1, 3), {SL_UNUSED_AXIS}};
    for (int a = 1; a < SL_SLIDING_AXES; a++)
        c.axes[a] =
            (sl_sliding_axis){pick(seed, 1, 22), pick(seed, 1, 22), 3, 1, 1, pick(seed, 0, 4)};
    c.channels_last = true;
    return c;
}

/* Shows whether each result is met once, and where the tail is told that it lies. */
static void add_place(const void *context, float *results, int64_t first, int64_t count) {
    const sl_conv *c = context;
    for (int64_t i = 0; i < count; i++)
        results[i] += c->channels_last ? (float)((first + i) % 3) : 1;
}

/* `want` is y's element i up to its activation. */
static void expect(const sl_conv *c, int64_t i, double want, double tolerance) {
    if (c->residual) want += c->residual[i];
    if (c->bounds) want = fmin(fmax(want, c->bounds[0]), c->bounds[1]);
    if (c->tail) want += c->channels_last ? (double)(i % 3) : 1;
    if (!(fabs(c->y[i] - want) <= tolerance))
        fail_msg("element %lld is %g, not %g", (long long)i, c->y[i], want);
}

static void compare(const sl_conv *c, int64_t filters, int64_t positions, double tolerance) {
    for (int64_t i = 0; i < c->images * filters * positions; i++) {
        const int64_t filter = c->channels_last ? i % filters : i / positions % filters;
        const int64_t position = c->channels_last ? i / filters % positions : i % positions;
        expect(c, i, reference(c, i / positions / filters, filter, position), tolerance);
    }
}

/* The scale follows the bias. */
static void pick_ending(sl_conv *c, uint64_t *seed) {
    static const float bounds[] = {-1, 1.5f};
    c->scale = pick(seed, 0, 1) ? c->bias + c->shape.groups * c->shape.filters : NULL;
    c->activation = pick(seed, 0, 1) ? SL_ACTIVATION_RELU : SL_ACTIVATION_NONE;
    c->bounds = pick(seed, 0, 1) ? bounds : NULL;
    c->tail = pick(seed, 0, 1) ? add_place : NULL;
    c->tail_context = c;
    c->threads = (int)pick(seed, 1, 3);
}

/* A method without a backend leaves the weights unpacked. */
static void check(sl_conv c, sl_conv_method method, double tolerance, uint64_t *seed) {
    const int64_t filters = c.shape.groups * c.shape.filters;
    const int64_t positions = c.axes[0].out * c.axes[1].out * c.axes[2].out;
    int64_t first, size = random_strides(&c, &first, seed);
    sl_tensor tensors[] = {
        sl_test_tensor(SL_F32, NULL, SL_DIMS(size)),
        sl_test_tensor(SL_F32, NULL, SL_DIMS(filters, c.shape.channels, c.shape.taps)),
        sl_test_tensor(SL_F32, NULL, SL_DIMS(2, filters)),
        sl_test_tensor(SL_F32, NULL, SL_DIMS(c.images, filters, positions)),
        sl_test_tensor(SL_F32, NULL, SL_DIMS(c.images, filters, positions)),
    };
    c.x.data = (const float *)tensors[0].data + first;
    c.loose_weights = tensors[1].data;
    c.bias = tensors[2].data;
    c.residual = c.channels_last && pick(seed, 0, 1) ? tensors[4].data : NULL;
    c.y = tensors[3].data;
    pick_ending(&c, seed);
    sl_status st;
    sl_conv_weights *weights = NULL;
    if (method.backend)
        assert_ok(sl_conv_weights_create(c.shape, c.loose_weights, method, &weights, &st));
    void *cache = NULL;
    c.weights = weights;
    c.cache = &cache;
    sl_buffer *scratch = sl_buffer_create(sl_conv_scratch_bytes(&c));
    assert_true(scratch->bytes > 0); /* or a stage would give it NULL to add offsets to */
    c.scratch = scratch->data;
    assert_ok(sl_conv_run(&c, &st));
    compare(&c, filters, positions, tolerance);
    sl_buffer_release(scratch);
    if (cache) sl_gemm_cache_destroy(cache);
    sl_conv_weights_destroy(weights);
    for (size_t i = 0; i < SL_COUNT_OF(tensors); i++) sl_tensor_release(&tensors[i]);
}

/* Sums have at most 108 products below 1. */
static const double f32_tolerance = 1e-5, winograd_tolerance = 5e-5, bf16_tolerance = 0.05;

static void any_window_layout_and_team_matches_the_formula(void **state) {
    (void)state;
    uint64_t seed = 11;
    for (int round = 0; round < 300; round++)
        check(round % 5 ? random_conv(&seed) : random_pointwise(&seed),
              (sl_conv_method){round % 2 ? sl_gemm_best_backend() : NULL}, f32_tolerance, &seed);
}

static void winograds_tiles_match_the_formula(void **state) {
    (void)state;
    uint64_t seed = 12;
    for (int round = 0; round < 60; round++)
        check(random_three_by_three(&seed),
              (sl_conv_method){sl_gemm_best_backend(), round % 2 ? 4 : 2}, winograd_tolerance,
              &seed);
}

/* The last variant is plain C, so every CPU runs all of this path but the innermost loops. */
static void bfloat16_is_near_the_formula(void **state) {
    (void)state;
    for (const sl_variant *v = sl_narrow_bf16_variants; v->name; v++) {
        if (!can_run(v)) continue;
        const sl_conv_method method = {&((const sl_narrow_kernels *)v->kernels)->backend};
        uint64_t seed = 13;
        for (int round = 0; round < 40; round++)
            check(round % 3 ? random_conv(&seed) : random_pointwise(&seed), method, bf16_tolerance,
                  &seed);
        assert_true(sl_conv_backend_agrees(method.backend));
    }
}

/* Blocks */

/* With the padding that its outputs take. A few are large enough to be cut into parts. */
static sl_conv random_image_conv(uint64_t *seed, bool large, int winograd) {
    const sl_conv_shape shapes[] = {
        {1, pick(seed, 2, 20), pick(seed, 4, 12)},
        {1, pick(seed, 1, 20), pick(seed, 1, 3)},
        {pick(seed, 2, 40), 1, 1},
        {16, pick(seed, 1, 2), pick(seed, 1, 4)},
        {3, pick(seed, 1, 3), pick(seed, 1, 3)},
        {2, 32, 16},
    };
    sl_conv c = {
        shapes[winograd ? 0 : pick(seed, 0, 5)], pick(seed, 1, large ? 1 : 9), {SL_UNUSED_AXIS}};
    if (large && c.shape.groups == 1) c.shape.filters += 200;
    c.shape.taps = 1;
    for (int a = 1; a < SL_SLIDING_AXES; a++) {
        sl_sliding_axis *axis = &c.axes[a];
        *axis = (sl_sliding_axis){pick(seed, 5, 9) + (large ? 40 : 0), 0, 3, 1, 1};
        if (!winograd) axis->taps = pick(seed, 1, large ? 2 : 3);
        if (!winograd && !large) axis->stride = pick(seed, 1, 2);
        if (!winograd) axis->dilation = pick(seed, 1, 2);
        axis->before = pick(seed, 0, axis->taps - 1);
        axis->after = pick(seed, 0, axis->taps - 1);
        axis->out =
            (axis->in + axis->before + axis->after - (axis->taps - 1) * axis->dilation - 1) /
                axis->stride +
            1;
        c.shape.taps *= axis->taps;
    }
    return c;
}

/* Where element `index` of a tensor in blocks lies with the channels last. */
static int64_t place_of(int64_t index, int64_t pixels, int64_t channels, int block) {
    const int64_t blocks = (channels + block - 1) / block, plane = index / block / pixels;
    const int64_t channel = SL_MIN(plane % blocks * block + index % block, channels - 1);
    return (plane / blocks * pixels + index / block % pixels) * channels + channel;
}

static void check_blocked(sl_conv c, int block, int winograd, uint64_t *seed) {
    const int64_t channels = c.shape.groups * c.shape.channels;
    const int64_t filters = c.shape.groups * c.shape.filters;
    const int64_t pixels = c.axes[1].in * c.axes[2].in, positions = c.axes[1].out * c.axes[2].out;
    const int x_block = sl_blocked_reads_planes(c.shape) ? 1 : block;
    const int64_t x_size = c.images * pixels * ((channels + x_block - 1) / x_block * x_block);
    const int64_t y_size = c.images * positions * ((filters + block - 1) / block * block);
    sl_tensor tensors[] = {
        sl_test_tensor(SL_F32, NULL, SL_DIMS(c.images, pixels, channels)),
        sl_test_tensor(SL_F32, NULL, SL_DIMS(filters, c.shape.channels, c.shape.taps)),
        sl_test_tensor(SL_F32, NULL, SL_DIMS(2, filters)),
        sl_test_tensor(SL_F32, NULL, SL_DIMS(x_size)),
        sl_test_tensor(SL_F32, NULL, SL_DIMS(y_size)),
        sl_test_tensor(SL_F32, NULL, SL_DIMS(y_size)),
    };
    c.x = (sl_conv_images){
        tensors[0].data, pixels * channels, 1, {0, c.axes[2].in * channels, channels}};
    c.loose_weights = tensors[1].data;
    c.bias = tensors[2].data;
    c.y = tensors[4].data;
    c.channels_last = true;
    c.residual = pick(seed, 0, 1) ? tensors[5].data : NULL;
    pick_ending(&c, seed);
    void *cache = NULL;
    sl_conv in_blocks = c;
    float *x = tensors[3].data;
    for (int64_t i = 0; i < x_size; i++) x[i] = c.x.data[place_of(i, pixels, channels, x_block)];
    in_blocks.x.data = x;
    in_blocks.cache = &cache;

    sl_status st;
    sl_blocked_weights *weights;
    assert_true(sl_blocked_fits(c.shape, block));
    assert_ok(sl_blocked_weights_create(&c, block, winograd, &weights, &st));
    sl_buffer *scratch = sl_buffer_create(sl_blocked_scratch_bytes(weights, &in_blocks));
    in_blocks.scratch = scratch->data;
    assert_ok(sl_blocked_run(weights, &in_blocks, &st));
    for (int64_t i = 0; i < y_size; i++) {
        const int64_t at = place_of(i, positions, filters, block), position = at / filters;
        expect(&c, i, reference(&c, position / positions, at % filters, position % positions),
               winograd_tolerance);
    }
    sl_buffer_release(scratch);
    sl_gemm_cache_destroy(cache);
    sl_blocked_weights_destroy(weights);
    for (size_t i = 0; i < SL_COUNT_OF(tensors); i++) sl_tensor_release(&tensors[i]);
}

/* For the block that this CPU does not take, oneDNN runs its reference code. */
static void blocks_of_either_size_match_the_formula(void **state) {
    (void)state;
    uint64_t seed = 14;
    for (int round = 0; round < 120; round++) {
        const int winograd = round % 5 ? 0 : round % 3 ? 4 : 2;
        check_blocked(random_image_conv(&seed, round % 23 == 1, winograd), round % 2 ? 8 : 16,
                      winograd, &seed);
    }
}

static sl_code apply_without_bias(const sl_gemm_weights *weights, const sl_gemm_rows *rows,
                                  sl_status *st) {
    sl_gemm_rows faulty = *rows;
    faulty.epilogue.bias = NULL;
    return sl_gemm_backend_own.apply(weights, &faulty, st);
}

static void a_faulty_backend_is_found_out(void **state) {
    (void)state;
    assert_false(sl_conv_backend_agrees(
        &(sl_gemm_backend){"faulty", sl_gemm_backend_own.pack, apply_without_bias}));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_variant_adds_taps_alike),
        cmocka_unit_test(every_variant_transforms_tiles_alike),
        cmocka_unit_test(any_window_layout_and_team_matches_the_formula),
        cmocka_unit_test(winograds_tiles_match_the_formula),
        cmocka_unit_test(bfloat16_is_near_the_formula),
        cmocka_unit_test(blocks_of_either_size_match_the_formula),
        cmocka_unit_test(a_faulty_backend_is_found_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
