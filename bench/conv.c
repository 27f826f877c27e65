/* Times the convolutions of ResNet-50 or MobileNetV2 on one thread, with the channels last on our
 * products and in blocks on oneDNN; and both again in Winograd's tiles of 4, where they fit.
 *
 *     conv [resnet|mobilenet [IMAGES [ROUNDS]]]
 *
 * Each has its bias, bounds and residual fused, and none pays for a reorder. A round runs every
 * layer once for each candidate, so weights come from memory, as in the model. A figure is the
 * median round's CPU time for one image. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "bench/peak.h"
#include "kernels/nn/onednn.h"
#include "kernels/spatial/blocked.h"

enum { LAST, BLOCKED, LAST_TILES, BLOCKED_TILES, CANDIDATES, MOST_ROUNDS = 100, MOST_LAYERS = 40 };
enum { IMAGE_FLOATS = 1 << 21, WEIGHT_FLOATS = 1 << 22 }; /* enough for any layer */

typedef struct {
    int64_t uses, side, channels, filters, taps, stride; /* 0 filters for a depthwise one */
    bool residual;
} layer;

/* clang-format off */
static const layer resnet[MOST_LAYERS] = {
    {1, 224, 3, 64, 7, 2},
    {1, 56, 64, 64, 1, 1}, {3, 56, 64, 64, 3, 1}, {4, 56, 64, 256, 1, 1, true},
    {2, 56, 256, 64, 1, 1},
    {1, 56, 256, 128, 1, 1}, {1, 56, 128, 128, 3, 2}, {1, 56, 256, 512, 1, 2},
    {4, 28, 128, 512, 1, 1, true}, {3, 28, 512, 128, 1, 1}, {3, 28, 128, 128, 3, 1},
    {1, 28, 512, 256, 1, 1}, {1, 28, 256, 256, 3, 2}, {1, 28, 512, 1024, 1, 2},
    {6, 14, 256, 1024, 1, 1, true}, {5, 14, 1024, 256, 1, 1}, {5, 14, 256, 256, 3, 1},
    {1, 14, 1024, 512, 1, 1}, {1, 14, 512, 512, 3, 2}, {1, 14, 1024, 2048, 1, 2},
    {3, 7, 512, 2048, 1, 1, true}, {2, 7, 2048, 512, 1, 1}, {2, 7, 512, 512, 3, 1},
};
static const layer mobilenet[MOST_LAYERS] = {
    {1, 224, 3, 32, 3, 2}, {1, 112, 32, 0, 3, 1}, {1, 112, 32, 16, 1, 1},
    {1, 112, 16, 96, 1, 1}, {1, 112, 96, 0, 3, 2}, {1, 56, 96, 24, 1, 1},
    {2, 56, 24, 144, 1, 1}, {1, 56, 144, 0, 3, 1}, {1, 56, 144, 24, 1, 1, true},
    {1, 56, 144, 0, 3, 2}, {1, 28, 144, 32, 1, 1},
    {3, 28, 32, 192, 1, 1}, {2, 28, 192, 0, 3, 1}, {2, 28, 192, 32, 1, 1, true},
    {1, 28, 192, 0, 3, 2}, {1, 14, 192, 64, 1, 1},
    {4, 14, 64, 384, 1, 1}, {4, 14, 384, 0, 3, 1}, {3, 14, 384, 64, 1, 1, true},
    {1, 14, 384, 96, 1, 1},
    {3, 14, 96, 576, 1, 1}, {2, 14, 576, 0, 3, 1}, {2, 14, 576, 96, 1, 1, true},
    {1, 14, 576, 0, 3, 2}, {1, 7, 576, 160, 1, 1},
    {3, 7, 160, 960, 1, 1}, {3, 7, 960, 0, 3, 1}, {2, 7, 960, 160, 1, 1, true},
    {1, 7, 960, 320, 1, 1}, {1, 7, 320, 1280, 1, 1},
};
/* clang-format on */

typedef struct {
    sl_conv conv;
    sl_blocked_weights *blocked; /* or NULL */
    double ns[MOST_ROUNDS];
} candidate;

static const layer *layers = resnet;
static candidate all[MOST_LAYERS][CANDIDATES];
static int64_t images = 1;
static float *x, *y, *residual, *weights;
static void *scratch, *cache;
static sl_status st;

static void require(bool holds, const char *problem) {
    if (holds) return;
    fprintf(stderr, "conv: %s\n", problem);
    exit(1);
}

static float *numbers(size_t count) {
    sl_buffer *buffer = sl_buffer_create(count * sizeof(float));
    require(buffer, "out of memory");
    float *values = buffer->data;
    for (size_t i = 0; i < count; i++) values[i] = (float)((int)(i * 7919 % 2003) - 1001) / 4096;
    return values;
}

static int64_t out_side(const layer *l) { return l->side / l->stride; }

/* Any numbers will do in any layout, so nothing is reordered. */
static sl_conv describe(const layer *l) {
    static const float bounds[] = {0, 6};
    const int64_t pad = l->taps / 2, taps = l->taps * l->taps, line = l->side * l->channels;
    const sl_sliding_axis axis = {l->side, out_side(l), l->taps, l->stride, 1, pad, pad};
    return (sl_conv){
        .shape = l->filters ? (sl_conv_shape){1, l->filters, l->channels, taps}
                            : (sl_conv_shape){l->channels, 1, 1, taps},
        .images = images,
        .axes = {SL_UNUSED_AXIS, axis, axis},
        .x = {x, l->side * line, 1, {0, line, l->channels}},
        .loose_weights = weights,
        .bias = weights,
        .residual = l->residual ? residual : NULL,
        .bounds = bounds,
        .y = y,
        .channels_last = true,
        .threads = 1,
        .cache = &cache,
    };
}

/* Returns the bytes of scratch that it needs. */
static size_t prepare(candidate *c, const layer *l, int way) {
    const bool tiles = way >= LAST_TILES && l->filters && l->taps == 3 && l->stride == 1;
    c->conv = describe(l);
    if (way == BLOCKED || way == BLOCKED_TILES) {
        require(!sl_blocked_weights_create(&c->conv, sl_dnnl_block(), 4 * tiles, &c->blocked, &st),
                st.text);
        return sl_blocked_scratch_bytes(c->blocked, &c->conv);
    }
    sl_conv_weights *packed;
    const sl_conv_method method = {sl_gemm_best_backend(), 4 * tiles};
    require(!sl_conv_weights_create(c->conv.shape, weights, method, &packed, &st), st.text);
    c->conv.weights = packed;
    return sl_conv_scratch_bytes(&c->conv);
}

static void prepare_all(void) {
    size_t most = 0;
    x = numbers((size_t)images * IMAGE_FLOATS);
    y = numbers((size_t)images * IMAGE_FLOATS);
    residual = numbers((size_t)images * IMAGE_FLOATS);
    weights = numbers(WEIGHT_FLOATS);
    for (int i = 0; layers[i].uses; i++) {
        for (int way = 0; way < CANDIDATES; way++) {
            const size_t bytes = prepare(&all[i][way], &layers[i], way);
            most = SL_MAX(most, bytes);
        }
    }
    scratch = numbers(most / sizeof(float));
}

static double cpu_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static double time_layer(candidate *c) {
    const double start = cpu_ns();
    c->conv.scratch = scratch;
    const sl_code code =
        c->blocked ? sl_blocked_run(c->blocked, &c->conv, &st) : sl_conv_run(&c->conv, &st);
    require(code == SL_OK, st.text);
    return (cpu_ns() - start) / (double)images;
}

static void report(size_t rounds, double gflops) {
    double totals[CANDIDATES + 1] = {0};
    printf("ms for an image, in batches of %ld; oneDNN %s; the FMA limit is %.1f GFLOP/s\n",
           (long)images, sl_dnnl_version().text, gflops);
    printf("%74s\n", "in tiles");
    puts("uses side channels filters taps stride     last  blocked     last  blocked    limit");
    for (int i = 0; layers[i].uses; i++) {
        const layer *l = &layers[i];
        const int64_t reach = out_side(l) * l->taps, operations = 2 * reach * reach * l->channels;
        printf("%4ld %4ld %8ld %7ld %4ld %6ld", (long)l->uses, (long)l->side, (long)l->channels,
               (long)l->filters, (long)l->taps, (long)l->stride);
        for (int way = 0; way <= CANDIDATES; way++) {
            const double ns = way < CANDIDATES
                                  ? sl_median(all[i][way].ns, rounds)
                                  : (double)(operations * SL_MAX(l->filters, 1)) / gflops;
            totals[way] += ns * (double)l->uses;
            printf(" %8.2f", ns / 1e6);
        }
        putchar('\n');
    }
    printf("%-38s", "all");
    for (int way = 0; way <= CANDIDATES; way++) printf(" %8.2f", totals[way] / 1e6);
    putchar('\n');
}

int main(int count, char *words[]) {
    const long rounds = count > 3 ? strtol(words[3], NULL, 10) : 15;
    if (count > 2) images = strtol(words[2], NULL, 10);
    if (count > 1 && strcmp(words[1], "resnet") != 0)
        layers = strcmp(words[1], "mobilenet") == 0 ? mobilenet : NULL;
    require(
        count <= 4 && layers && images >= 1 && images <= 64 && rounds >= 1 && rounds <= MOST_ROUNDS,
        "usage: conv [resnet|mobilenet [IMAGES [ROUNDS]]], with up to 64 images and 100 rounds");
    omp_set_num_threads(1);
    prepare_all();
    double peaks[MOST_ROUNDS];
    for (long round = 0; round < rounds; round++) {
        peaks[round] = sl_peak_gflops(5);
        for (int way = 0; way < CANDIDATES; way++)
            for (int i = 0; layers[i].uses; i++) all[i][way].ns[round] = time_layer(&all[i][way]);
    }
    report((size_t)rounds, sl_median(peaks, (size_t)rounds));
    return 0;
}
