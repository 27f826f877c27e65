/* Times ResNet-50's convolutions on one thread: ours, and oneDNN's on the layouts that it picks.
 *
 *     conv [IMAGES [ROUNDS]]
 *
 * Each has its bias, ReLU and residual fused, and neither pays for a reorder. A round runs every
 * layer once for each candidate, so weights come from memory, as in the model. A figure is the
 * median round's CPU time for one image. */
#include <dnnl.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "bench/peak.h"
#include "kernels/math/elementwise.h"
#include "kernels/nn/onednn.h"
#include "kernels/spatial/conv.h"

enum { DIRECT, TILES_OF_2, TILES_OF_4, ONEDNN, CANDIDATES, MOST_ROUNDS = 100 };
enum { IMAGE_FLOATS = 1 << 20, WEIGHT_FLOATS = 1 << 22 }; /* enough for any layer */

typedef struct {
    int64_t uses, side, channels, filters, taps, stride;
    bool residual;
} layer;

/* clang-format off */
static const layer layers[] = {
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
/* clang-format on */

typedef struct {
    sl_conv ours[ONEDNN];
    dnnl_primitive_t theirs;
    dnnl_exec_arg_t arguments[4];
    double ns[CANDIDATES][MOST_ROUNDS];
} prepared;

static prepared all[SL_COUNT_OF(layers)];
static int64_t images = 1;
static float *x, *y, *residual, *weights;
static void *scratch, *cache;
static dnnl_engine_t engine;
static dnnl_stream_t stream;
static sl_status st;

static void require(bool holds, const char *problem) {
    if (holds) return;
    fprintf(stderr, "conv: %s\n", problem);
    exit(1);
}

#define DNNL(call) require((call) == dnnl_success, #call)

static float *numbers(size_t count) {
    sl_buffer *buffer = sl_buffer_create(count * sizeof(float));
    require(buffer, "out of memory");
    float *values = buffer->data;
    for (size_t i = 0; i < count; i++) values[i] = (float)((int)(i * 7919 % 2003) - 1001) / 4096;
    return values;
}

static int64_t out_side(const layer *l) { return l->side / l->stride; }

static void relu(const void *context, float *results, int64_t first, int64_t count) {
    (void)first;
    ((const sl_elementwise_kernels *)context)->unary[SL_UNARY_RELU](results, results, count);
}

static sl_conv prepare_ours(const layer *l, int winograd) {
    const sl_sliding_axis axis = {l->side, out_side(l), l->taps, l->stride, 1, l->taps / 2};
    const int64_t line = l->side * l->channels;
    sl_conv conv = {
        .shape = {1, l->filters, l->channels, l->taps * l->taps},
        .images = images,
        .axes = {SL_UNUSED_AXIS, axis, axis},
        .x = {x, l->side * line, 1, {0, line, l->channels}},
        .bias = weights,
        .activation = l->residual ? SL_ACTIVATION_NONE : SL_ACTIVATION_RELU,
        .residual = l->residual ? residual : NULL,
        .tail = l->residual ? relu : NULL,
        .tail_context = sl_variant_best(sl_elementwise_variants),
        .y = y,
        .channels_last = true,
        .threads = 1,
        .cache = &cache,
    };
    sl_conv_weights *packed;
    const sl_conv_method method = {sl_gemm_best_backend(), winograd};
    require(sl_conv_weights_create(conv.shape, weights, method, &packed, &st) == SL_OK, st.text);
    conv.weights = packed;
    return conv;
}

static dnnl_primitive_desc_t describe_theirs(const layer *l) {
    const dnnl_dims_t shapes[] = {{images, l->channels, l->side, l->side},
                                  {l->filters, l->channels, l->taps, l->taps},
                                  {l->filters},
                                  {images, l->filters, out_side(l), out_side(l)}};
    const dnnl_dims_t strides = {l->stride, l->stride}, pads = {l->taps / 2, l->taps / 2};
    dnnl_memory_desc_t md[4];
    dnnl_primitive_attr_t attr;
    dnnl_post_ops_t after;
    dnnl_primitive_desc_t description;
    DNNL(dnnl_primitive_attr_create(&attr));
    DNNL(dnnl_post_ops_create(&after));
#if DNNL_VERSION_MAJOR >= 3
    for (int i = 0; i < 4; i++)
        DNNL(dnnl_memory_desc_create_with_tag(&md[i], i == 2 ? 1 : 4, shapes[i], dnnl_f32,
                                              dnnl_format_tag_any));
    if (l->residual) DNNL(dnnl_post_ops_append_sum(after, 1, 0, dnnl_f32));
    DNNL(dnnl_post_ops_append_eltwise(after, dnnl_eltwise_relu, 0, 0));
    DNNL(dnnl_primitive_attr_set_post_ops(attr, after));
    DNNL(dnnl_convolution_forward_primitive_desc_create(
        &description, engine, dnnl_forward_inference, dnnl_convolution_auto, md[0], md[1], md[2],
        md[3], strides, NULL, pads, pads, attr));
#else
    dnnl_convolution_desc_t conv;
    for (int i = 0; i < 4; i++)
        DNNL(dnnl_memory_desc_init_by_tag(&md[i], i == 2 ? 1 : 4, shapes[i], dnnl_f32,
                                          dnnl_format_tag_any));
    if (l->residual) DNNL(dnnl_post_ops_append_sum(after, 1));
    DNNL(dnnl_post_ops_append_eltwise(after, 1, dnnl_eltwise_relu, 0, 0));
    DNNL(dnnl_primitive_attr_set_post_ops(attr, after));
    DNNL(dnnl_convolution_forward_desc_init(&conv, dnnl_forward_inference, dnnl_convolution_auto,
                                            &md[0], &md[1], &md[2], &md[3], strides, pads, pads));
    DNNL(dnnl_primitive_desc_create(&description, &conv, attr, engine, NULL));
#endif
    return description;
}

/* Any numbers will do in any layout, so nothing is reordered. The sum is made in place. */
static void prepare_theirs(const layer *l, prepared *p) {
    static const int names[] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DST};
    dnnl_primitive_desc_t description = describe_theirs(l);
    const size_t bytes = dnnl_memory_desc_get_size(
        dnnl_primitive_desc_query_md(description, dnnl_query_exec_arg_md, DNNL_ARG_WEIGHTS));
    float *const data[] = {x, numbers(bytes / sizeof(float)), weights, y};
    DNNL(dnnl_primitive_create(&p->theirs, description));
    for (int i = 0; i < 4; i++) {
        p->arguments[i].arg = names[i];
        DNNL(dnnl_memory_create(
            &p->arguments[i].memory,
            dnnl_primitive_desc_query_md(description, dnnl_query_exec_arg_md, names[i]), engine,
            data[i]));
    }
}

static void prepare_all(void) {
    size_t most = 0;
    x = numbers((size_t)images * IMAGE_FLOATS);
    y = numbers((size_t)images * IMAGE_FLOATS);
    residual = numbers((size_t)images * IMAGE_FLOATS);
    weights = numbers(WEIGHT_FLOATS);
    DNNL(dnnl_engine_create(&engine, dnnl_cpu, 0));
    DNNL(dnnl_stream_create(&stream, engine, dnnl_stream_default_flags));
    for (size_t i = 0; i < SL_COUNT_OF(layers); i++) {
        const bool tiles = layers[i].taps == 3 && layers[i].stride == 1;
        for (int way = DIRECT; way < ONEDNN; way++) {
            all[i].ours[way] =
                way && !tiles ? all[i].ours[DIRECT] : prepare_ours(&layers[i], 2 * way);
            most = SL_MAX(most, sl_conv_scratch_bytes(&all[i].ours[way]));
        }
        prepare_theirs(&layers[i], &all[i]);
    }
    scratch = numbers(most / sizeof(float));
}

static double cpu_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static double time_layer(prepared *p, int way) {
    const double start = cpu_ns();
    if (way == ONEDNN) {
        DNNL(dnnl_primitive_execute(p->theirs, stream, 4, p->arguments));
        DNNL(dnnl_stream_wait(stream));
    } else {
        p->ours[way].scratch = scratch;
        require(sl_conv_run(&p->ours[way], &st) == SL_OK, st.text);
    }
    return (cpu_ns() - start) / (double)images;
}

static void report(size_t rounds, double gflops) {
    double totals[CANDIDATES + 1] = {0};
    printf("ms for an image, in batches of %ld; oneDNN %s; the FMA limit is %.1f GFLOP/s\n",
           (long)images, sl_dnnl_version().text, gflops);
    puts("uses side channels filters taps stride   direct  tiles 2  tiles 4   oneDNN    limit");
    for (size_t i = 0; i < SL_COUNT_OF(layers); i++) {
        const layer *l = &layers[i];
        const int64_t reach = out_side(l) * l->taps, operations = 2 * reach * reach * l->channels;
        printf("%4ld %4ld %8ld %7ld %4ld %6ld", (long)l->uses, (long)l->side, (long)l->channels,
               (long)l->filters, (long)l->taps, (long)l->stride);
        for (int way = 0; way <= CANDIDATES; way++) {
            const double ns = way < CANDIDATES ? sl_median(all[i].ns[way], rounds)
                                               : (double)(operations * l->filters) / gflops;
            totals[way] += ns * (double)l->uses;
            printf(" %8.2f", ns / 1e6);
        }
        putchar('\n');
    }
    printf("%-38s", "all 53");
    for (int way = 0; way <= CANDIDATES; way++) printf(" %8.2f", totals[way] / 1e6);
    putchar('\n');
}

int main(int count, char *words[]) {
    const long rounds = count > 2 ? strtol(words[2], NULL, 10) : 15;
    if (count > 1) images = strtol(words[1], NULL, 10);
    require(count <= 3 && images >= 1 && images <= 64 && rounds >= 1 && rounds <= MOST_ROUNDS,
            "usage: conv [IMAGES [ROUNDS]], with up to 64 images and 100 rounds");
    omp_set_num_threads(1);
    prepare_all();
    double peaks[MOST_ROUNDS];
    for (long round = 0; round < rounds; round++) {
        peaks[round] = sl_peak_gflops(5);
        for (int way = 0; way < CANDIDATES; way++)
            for (size_t i = 0; i < SL_COUNT_OF(layers); i++)
                all[i].ns[way][round] = time_layer(&all[i], way);
    }
    report((size_t)rounds, sl_median(peaks, (size_t)rounds));
    return 0;
}
