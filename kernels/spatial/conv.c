/* A convolution is a matrix product with a row for each output position, holding what its window
 * sees, and a column for each filter. Those rows are gathered a tile at a time, so they stay in the
 * cache, and a tile may span many small images. Inside, channels come last: a tap is then one run
 * of memory. Where each channel has one filter of its own, taps are summed in place instead. */
#include "kernels/spatial/conv.h"

#include <string.h>

#include "engine/alloc.h"
#include "engine/parallel.h"
#include "kernels/copy/copy.h"
#include "kernels/nn/gemm_kernels.h"
#include "kernels/spatial/depthwise.h"

enum {
    LAST = SL_SLIDING_AXES - 1,
    TILE_FLOATS = 65536, /* gathered and computed: a quarter of a usual L2 cache */
    FEWEST_ROWS = 48,    /* to repay reading the weights */
    MOST_ROWS = 192,
    SUMMED_FLOATS = 4096, /* in a depthwise tile, which each tap passes over */
};

/* Weights */

struct sl_conv_weights {
    sl_buffer *arranged; /* kept for a depthwise convolution alone */
    int64_t count;
    sl_gemm_weights *groups[];
};

static bool is_depthwise(sl_conv_shape s) { return s.channels == 1 && s.filters == 1; }
static int64_t depth_of(sl_conv_shape s) { return s.taps * s.channels; }
static int64_t weight_count(sl_conv_shape s) { return s.groups * s.filters * depth_of(s); }

/* To [filters, taps, channels], or [taps, filters] for a depthwise convolution. */
static void arrange(float *to, const float *from, sl_conv_shape s, int threads) {
    const int64_t all = s.groups * s.filters, depth = depth_of(s);
    const bool depthwise = is_depthwise(s);
    sl_copy_run(&(sl_copy){to,
                           from,
                           sizeof(float),
                           3,
                           {{all, depthwise ? 1 : depth, depth},
                            {s.taps, depthwise ? all : s.channels, 1},
                            {s.channels, 1, s.taps}}},
                threads);
}

static sl_matrix group_matrix(const float *arranged, sl_conv_shape s, int64_t group) {
    return (sl_matrix){arranged + group * s.filters * depth_of(s), 1, depth_of(s)};
}

static sl_code pack(sl_conv_weights *weights, sl_conv_shape s, const float *from, sl_status *st) {
    weights->arranged = sl_buffer_create((size_t)weight_count(s) * sizeof(float));
    if (!weights->arranged) return sl_no_memory(st);
    arrange(weights->arranged->data, from, s, 1);
    if (is_depthwise(s)) return SL_OK;
    for (; weights->count < s.groups; weights->count++)
        SL_TRY(sl_gemm_weights_create(sl_gemm_best_backend(), sl_gemm_best_kernels(),
                                      group_matrix(weights->arranged->data, s, weights->count),
                                      depth_of(s), s.filters, &weights->groups[weights->count],
                                      st));
    sl_buffer_release(weights->arranged);
    weights->arranged = NULL;
    return SL_OK;
}

sl_code sl_conv_weights_create(sl_conv_shape shape, const float *from,
                               sl_conv_weights **out_weights, sl_status *st) {
    sl_conv_weights *weights =
        sl_calloc(1, sizeof *weights + (size_t)shape.groups * sizeof(void *));
    if (!weights) return sl_no_memory(st);
    sl_code code = pack(weights, shape, from, st);
    if (code == SL_OK)
        *out_weights = weights;
    else
        sl_conv_weights_destroy(weights);
    return code;
}

void sl_conv_weights_destroy(sl_conv_weights *weights) {
    if (!weights) return;
    for (int64_t i = 0; i < weights->count; i++) sl_gemm_weights_destroy(weights->groups[i]);
    sl_buffer_release(weights->arranged);
    sl_free(weights);
}

void sl_conv_weights_each(const sl_conv_weights *weights, sl_buffer_visitor *visit, void *context) {
    if (weights->arranged) visit(context, weights->arranged);
    for (int64_t i = 0; i < weights->count; i++)
        if (weights->groups[i]->buffer) visit(context, weights->groups[i]->buffer);
}

/* Planning */

typedef struct {
    const sl_conv *conv;
    int64_t positions, all_channels, all_filters;
    /* A tile is whole images, or a part of one: one of these counts is trivial. */
    int64_t image_parts, position_parts;
    int64_t tile_images, tile_rows; /* the most */
    bool spreads;                   /* threads take a tile each, instead of sharing every tile */
    bool reorders;                  /* x needs a copy with its channels last */
    /* Floats of scratch: for all, then for each thread that takes tiles. */
    int64_t weights_size, all_images_size;
    int64_t tile_images_size, gathered_size, result_size, product_size;
    sl_conv_images x;
    const float *arranged;
    sl_status *st;
} job;

static int64_t times(int64_t a, int64_t b) { return sl_dim_mul(NULL, a, b); }

/* Far beyond any memory, yet safe to add up. */
static int64_t room_for(int64_t floats) {
    const int64_t line = SL_ALIGNMENT / sizeof(float), most = INT64_C(1) << 44;
    return sl_gemm_parts(SL_MIN(floats, most), line) * line;
}

static void cut_tiles(job *j) {
    const sl_conv *c = j->conv;
    int64_t rows = TILE_FLOATS / (depth_of(c->shape) + j->all_filters);
    rows = is_depthwise(c->shape) ? SL_MAX(SUMMED_FLOATS / j->all_filters, FEWEST_ROWS)
                                  : SL_MAX(SL_MIN(rows, MOST_ROWS), FEWEST_ROWS);
    j->position_parts = sl_gemm_parts(j->positions, rows);
    j->image_parts = sl_gemm_parts(c->images, SL_MAX(rows / j->positions, 1));
    j->tile_images = sl_gemm_parts(c->images, j->image_parts);
    j->tile_rows = j->tile_images * sl_gemm_parts(j->positions, j->position_parts);
    /* Another backend's cache serves one thread at a time. */
    bool own = !c->weights || sl_gemm_best_backend() == &sl_gemm_backend_own;
    j->spreads = is_depthwise(c->shape) ||
                 (own && j->image_parts * j->position_parts >= 2 * (int64_t)c->threads);
}

static job plan(const sl_conv *c) {
    const sl_conv_shape s = c->shape;
    job j = {c, 1, s.groups * s.channels, s.groups * s.filters, .x = c->x};
    int64_t image_size = j.all_channels;
    for (int a = 0; a <= LAST; a++) {
        j.positions *= c->axes[a].out;
        image_size = times(image_size, c->axes[a].in);
    }
    cut_tiles(&j);
    j.reorders = j.all_channels > 1 && c->x.channel_stride != 1;
    if (j.reorders && j.position_parts > 1)
        j.all_images_size = room_for(times(c->images, image_size));
    else if (j.reorders)
        j.tile_images_size = room_for(times(j.tile_images, image_size));
    if (!is_depthwise(s)) j.gathered_size = room_for(times(j.tile_rows, depth_of(s)));
    j.result_size = room_for(times(j.tile_rows, j.all_filters));
    if (c->weights) return j;
    j.weights_size = room_for(weight_count(s));
    size_t bytes = sl_gemm_scratch_bytes(sl_gemm_best_kernels(), j.tile_rows, depth_of(s),
                                         j.spreads ? 1 : c->threads);
    j.product_size = room_for((int64_t)(bytes / sizeof(float)));
    return j;
}

/* Where a thread's scratch starts. */
static int64_t scratch_offset(const job *j, int thread) {
    return j->weights_size + j->all_images_size +
           thread * (j->tile_images_size + j->gathered_size + j->result_size + j->product_size);
}

size_t sl_conv_scratch_bytes(const sl_conv *conv) {
    job j = plan(conv);
    return (size_t)scratch_offset(&j, j.spreads ? conv->threads : 1) * sizeof(float);
}

/* Tiles */

typedef struct {
    int64_t images, position, positions; /* the same positions of each image */
    sl_conv_images x;                    /* from its first image on, with channels last */
    float *gathered, *product;
    float *result; /* [images * positions, all_filters] */
    int threads;
} tile;

static sl_conv_images put_channels_last(const job *j, sl_conv_images x, int64_t images, float *to,
                                        int threads) {
    sl_conv_images y = {to, j->all_channels, 1};
    sl_copy copy = {to, x.data, sizeof(float), SL_SLIDING_AXES + 2};
    for (int a = LAST; a >= 0; a--) {
        y.strides[a] = y.image_stride;
        y.image_stride *= j->conv->axes[a].in;
        copy.axes[a] = (sl_copy_axis){j->conv->axes[a].in, y.strides[a], x.strides[a]};
    }
    copy.axes[LAST + 1] = (sl_copy_axis){images, y.image_stride, x.image_stride};
    copy.axes[LAST + 2] = (sl_copy_axis){j->all_channels, 1, x.channel_stride};
    sl_copy_run(&copy, threads);
    return y;
}

/* Outputs that follow each other along the last axis, in every image of a tile, and one line of
 * their taps. */
typedef struct {
    int64_t row, out, count; /* the first one's row in the tile, and its place on the axis */
    int64_t first_tap;
    bool padding;   /* the line lies outside the image */
    int64_t offset; /* else where it starts */
} strip;

typedef void strip_task(const job *j, const tile *t, const strip *s);

static void each_strip(const job *j, const tile *t, strip_task *task) {
    const sl_sliding_axis *axes = j->conv->axes;
    for (strip s = {0}; s.row < t->positions; s.row += s.count) {
        const int64_t line = (t->position + s.row) / axes[LAST].out;
        s.out = (t->position + s.row) % axes[LAST].out;
        s.count = SL_MIN(axes[LAST].out - s.out, t->positions - s.row);
        for (int64_t taps = 0; taps < axes[0].taps * axes[1].taps; taps++) {
            int64_t deep = sl_tap_at(&axes[0], line / axes[1].out, taps / axes[1].taps);
            int64_t down = sl_tap_at(&axes[1], line % axes[1].out, taps % axes[1].taps);
            s.first_tap = taps * axes[LAST].taps;
            s.padding = deep < 0 || deep >= axes[0].in || down < 0 || down >= axes[1].in;
            s.offset = s.padding ? 0 : deep * t->x.strides[0] + down * t->x.strides[1];
            task(j, t, &s);
        }
    }
}

static void copy_taps(float *to, const float *from, int64_t taps, int64_t step, int64_t channels) {
    if (step == channels)
        memcpy(to, from, (size_t)(taps * channels) * sizeof(float));
    else if (channels == 1)
        for (int64_t i = 0; i < taps; i++) to[i] = from[i * step];
    else
        for (int64_t i = 0; i < taps; i++)
            memcpy(to + i * channels, from + i * step, (size_t)channels * sizeof(float));
}

static void gather_strip(const job *j, const tile *t, const strip *s) {
    const sl_sliding_axis *axis = &j->conv->axes[LAST];
    const int64_t channels = j->conv->shape.channels, depth = depth_of(j->conv->shape);
    const int64_t stride = t->x.strides[LAST];
    for (int64_t i = 0; i < s->count; i++) {
        const int64_t start = sl_tap_at(axis, s->out + i, 0);
        sl_interval seen = s->padding
                               ? (sl_interval){0}
                               : sl_steps_inside(start, axis->dilation, axis->taps, axis->in);
        const size_t before = (size_t)(seen.first * channels) * sizeof(float);
        const size_t after = (size_t)((axis->taps - seen.end) * channels) * sizeof(float);
        for (int64_t image = 0; image < t->images; image++) {
            float *to =
                t->gathered + (image * t->positions + s->row + i) * depth + s->first_tap * channels;
            if (before) memset(to, 0, before);
            if (after) memset(to + seen.end * channels, 0, after);
            if (seen.first == seen.end) continue;
            const float *from = t->x.data + image * t->x.image_stride + s->offset +
                                (start + seen.first * axis->dilation) * stride;
            copy_taps(to + seen.first * channels, from, seen.end - seen.first,
                      times(axis->dilation, stride), channels);
        }
    }
}

static void sum_strip(const job *j, const tile *t, const strip *s) {
    const sl_depthwise_kernels *kernels = sl_variant_best(sl_depthwise_variants);
    const sl_sliding_axis *axis = &j->conv->axes[LAST];
    const int64_t channels = j->all_channels, stride = t->x.strides[LAST];
    for (int64_t tap = 0; !s->padding && tap < axis->taps; tap++) {
        const int64_t start = sl_tap_at(axis, s->out, tap);
        sl_interval outs = sl_steps_inside(start, axis->stride, s->count, axis->in);
        for (int64_t image = 0; outs.first < outs.end && image < t->images; image++)
            kernels->add_tap(t->result + (image * t->positions + s->row + outs.first) * channels,
                             t->x.data + image * t->x.image_stride + s->offset +
                                 (start + outs.first * axis->stride) * stride,
                             times(axis->stride, stride),
                             j->arranged + (s->first_tap + tap) * channels, outs.end - outs.first,
                             channels);
    }
}

static sl_epilogue epilogue_of(const sl_conv *c, int64_t group) {
    sl_epilogue whole = {.alpha = 1, .bias = c->bias, .activation = c->activation};
    return sl_epilogue_from(whole, 0, group * c->shape.filters);
}

static void sum_taps(const job *j, const tile *t) {
    const int64_t rows = t->images * t->positions, width = j->all_filters;
    memset(t->result, 0, (size_t)(rows * width) * sizeof(float));
    each_strip(j, t, sum_strip);
    sl_epilogue epilogue = epilogue_of(j->conv, 0);
    if (!sl_epilogue_is_idle(&epilogue))
        sl_gemm_best_kernels()->finish(t->result, width, rows, width, &epilogue);
}

static sl_code multiply_group(const job *j, tile t, int64_t group) {
    const sl_conv *c = j->conv;
    const int64_t rows = t.images * t.positions, depth = depth_of(c->shape);
    float *result = t.result + group * c->shape.filters;
    if (t.x.data) t.x.data += group * c->shape.channels;
    if (depth) each_strip(j, &t, gather_strip);
    if (c->weights)
        return sl_gemm_apply(c->weights->groups[group],
                             &(sl_gemm_rows){rows, t.gathered, result, depth, j->all_filters,
                                             epilogue_of(c, group), t.threads, c->cache},
                             j->st);
    sl_gemm_product product = {.kernels = sl_gemm_best_kernels(),
                               .m = rows,
                               .k = depth,
                               .n = c->shape.filters,
                               .a = {t.gathered, depth, 1},
                               .b = group_matrix(j->arranged, c->shape, group),
                               .c = result,
                               .c_stride = j->all_filters,
                               .epilogue = epilogue_of(c, group),
                               .threads = t.threads,
                               .scratch = t.product};
    return sl_gemm_way_own.run(&product, j->st);
}

static sl_code run_tile(const job *j, int64_t index, int thread) {
    const sl_conv *c = j->conv;
    const int64_t down = index / j->position_parts, across = index % j->position_parts;
    const int64_t image = sl_gemm_part_start(c->images, j->image_parts, down);
    float *scratch = (float *)c->scratch + scratch_offset(j, thread);
    tile t = {.x = j->x, .threads = j->spreads ? 1 : c->threads};
    t.images = sl_gemm_part_start(c->images, j->image_parts, down + 1) - image;
    t.position = sl_gemm_part_start(j->positions, j->position_parts, across);
    t.positions = sl_gemm_part_start(j->positions, j->position_parts, across + 1) - t.position;
    t.gathered = scratch + j->tile_images_size;
    t.product = t.gathered + j->gathered_size;
    if (t.x.data) t.x.data += image * t.x.image_stride;
    if (j->tile_images_size) t.x = put_channels_last(j, t.x, t.images, scratch, t.threads);

    const int64_t width = j->all_filters;
    float *y = c->y + image * width * j->positions + t.position;
    const bool in_place = j->positions == 1 || width == 1; /* both orders are the same */
    t.result = in_place ? y : t.product + j->product_size;
    if (is_depthwise(c->shape))
        sum_taps(j, &t);
    else
        for (int64_t group = 0; group < c->shape.groups; group++)
            SL_TRY(multiply_group(j, t, group));
    if (in_place) return SL_OK;
    sl_copy_run(&(sl_copy){y,
                           t.result,
                           sizeof(float),
                           3,
                           {{t.images, width * j->positions, t.positions * width},
                            {t.positions, 1, width},
                            {width, j->positions, 1}}},
                t.threads);
    return SL_OK;
}

/* Tiles are spread only over loops of ours, which cannot fail. */
static void run_tiles(void *context, int64_t first, int64_t end, int thread) {
    for (int64_t index = first; index < end; index++) run_tile(context, index, thread);
}

static double tile_ns(const job *j) {
    const sl_gemm_product product = {sl_gemm_best_kernels(), j->tile_rows, depth_of(j->conv->shape),
                                     j->all_filters};
    return sl_gemm_guess_ns(&product) * (is_depthwise(j->conv->shape) ? 2 : 1);
}

sl_code sl_conv_run(const sl_conv *conv, sl_status *st) {
    job j = plan(conv);
    float *scratch = conv->scratch;
    j.st = st;
    if (!conv->weights) {
        arrange(scratch, conv->loose_weights, conv->shape, conv->threads);
        j.arranged = scratch;
    } else if (conv->weights->arranged) {
        j.arranged = conv->weights->arranged->data;
    }
    if (j.all_images_size)
        j.x = put_channels_last(&j, j.x, conv->images, scratch + j.weights_size, conv->threads);
    const int64_t tiles = j.image_parts * j.position_parts;
    if (j.spreads)
        sl_parallel(conv->threads, tiles, tile_ns(&j), run_tiles, &j);
    else
        for (int64_t index = 0; index < tiles; index++) SL_TRY(run_tile(&j, index, 0));
    return SL_OK;
}
