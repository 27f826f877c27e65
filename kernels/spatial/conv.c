/* A convolution is a matrix product with a row for each output position, holding what its window
 * sees, and a column for each filter. Those rows are gathered a tile at a time, so they stay in the
 * cache, and a tile may span many small images. Inside, channels come last: a tap is then one run
 * of memory, and a window of one tap needs no gathering. Where each channel has one filter of its
 * own, taps are summed in place instead. */
#include <string.h>

#include "engine/parallel.h"
#include "kernels/copy/copy.h"
#include "kernels/spatial/conv_parts.h"
#include "kernels/spatial/depthwise.h"

enum {
    LAST = SL_SLIDING_AXES - 1,
    /* A tile has rows enough to repay reading the weights, and is cut evenly below this. */
    TILE_ROWS = 200,
    MOST_GATHERED_FLOATS = 1 << 20,
    SUMMED_FLOATS = 4096, /* in a depthwise tile, which stays in the first-level cache */
    FEWEST_ROWS = 48,
};

/* Planning */

typedef struct {
    const sl_conv *conv;
    int64_t positions, all_channels, all_filters;
    /* A tile is whole images, or a part of one: one of these counts is trivial. */
    int64_t image_parts, position_parts;
    int64_t tile_images, tile_rows; /* the most */
    bool spreads;                   /* threads take a tile each, instead of sharing every tile */
    bool reorders;                  /* x needs a copy with its channels last */
    bool gathers;                   /* the rows of the products are not simply those of x */
    /* Floats of scratch: for all, then for each thread that takes tiles. */
    int64_t weights_size, all_images_size;
    int64_t tile_images_size, gathered_size, result_size, product_size;
    sl_conv_images x;
    const float *arranged;
    sl_status *st;
} job;

static int64_t times(int64_t a, int64_t b) { return sl_dim_mul(NULL, a, b); }

static void cut_tiles(job *j) {
    const sl_conv *c = j->conv;
    const bool depthwise = sl_conv_is_depthwise(c->shape);
    int64_t rows = depthwise
                       ? SUMMED_FLOATS / j->all_filters
                       : SL_MIN(MOST_GATHERED_FLOATS / (sl_conv_depth(c->shape) + 1), TILE_ROWS);
    rows = SL_MAX(rows, FEWEST_ROWS);
    j->position_parts = sl_gemm_parts(j->positions, rows);
    j->image_parts = sl_gemm_parts(c->images, SL_MAX(rows / j->positions, 1));
    j->tile_images = sl_gemm_parts(c->images, j->image_parts);
    j->tile_rows = j->tile_images * sl_gemm_parts(j->positions, j->position_parts);
    j->spreads = depthwise || (sl_conv_products_are_ours(c) &&
                               j->image_parts * j->position_parts >= 2 * (int64_t)c->threads);
}

/* Whether output i reads position i alone, and the positions of all images lie evenly apart. */
static bool is_pointwise(const job *j) {
    const sl_conv *c = j->conv;
    int64_t stride = c->x.strides[LAST];
    bool even = stride >= j->all_channels;
    for (int a = LAST; a >= 0; a--) {
        const sl_sliding_axis *axis = &c->axes[a];
        if (axis->taps > 1 || axis->stride > 1 || axis->before || axis->in != axis->out)
            return false;
        even &= axis->in == 1 || c->x.strides[a] == stride;
        stride = times(stride, axis->in);
    }
    return j->reorders || (even && (c->images == 1 || c->x.image_stride == stride));
}

static bool by_winograd(const sl_conv *c) { return c->weights && c->weights->winograd; }

static size_t product_bytes(const job *j) {
    const sl_conv *c = j->conv;
    const int threads = j->spreads ? 1 : c->threads;
    if (!c->weights)
        return sl_gemm_scratch_bytes(sl_gemm_best_kernels(), j->tile_rows, sl_conv_depth(c->shape),
                                     threads);
    if (!c->weights->count) return 0;
    return sl_gemm_weights_scratch_bytes(c->weights->matrices[0], j->tile_rows, threads);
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
    if (j.reorders && (j.position_parts > 1 || by_winograd(c)))
        j.all_images_size = sl_conv_room(times(c->images, image_size));
    else if (j.reorders)
        j.tile_images_size = sl_conv_room(times(j.tile_images, image_size));
    j.gathers = !sl_conv_is_depthwise(s) && !is_pointwise(&j);
    if (j.gathers) j.gathered_size = sl_conv_room(times(j.tile_rows, sl_conv_depth(s)));
    if (!c->channels_last) j.result_size = sl_conv_room(times(j.tile_rows, j.all_filters));
    if (!c->weights) j.weights_size = sl_conv_room(sl_conv_weight_count(s));
    j.product_size = sl_conv_room((int64_t)(product_bytes(&j) / sizeof(float)));
    return j;
}

/* Where a thread's scratch starts. */
static int64_t scratch_offset(const job *j, int thread) {
    return j->weights_size + j->all_images_size +
           thread * (j->tile_images_size + j->gathered_size + j->result_size + j->product_size);
}

size_t sl_conv_scratch_bytes(const sl_conv *conv) {
    job j = plan(conv);
    const int64_t floats = by_winograd(conv) ? j.all_images_size + sl_winograd_scratch_floats(conv)
                                             : scratch_offset(&j, j.spreads ? conv->threads : 1);
    return (size_t)SL_MAX(floats, 1) * sizeof(float); /* no offset may be added to NULL */
}

/* Tiles */

typedef struct {
    int64_t images, position, positions; /* the same positions of each image */
    sl_conv_images x;                    /* from its first image on, with channels last */
    int64_t row;                         /* its first, among the positions of all images */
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

/* Outputs that follow each other along the last axis, in every image of a tile. */
typedef struct {
    int64_t row, count;           /* the first one's row in the tile */
    int64_t out[SL_SLIDING_AXES]; /* and its place */
} strip;

typedef void strip_task(const job *j, const tile *t, const strip *s);

static void each_strip(const job *j, const tile *t, strip_task *task) {
    const sl_sliding_axis *axes = j->conv->axes;
    for (strip s = {0}; s.row < t->positions; s.row += s.count) {
        const int64_t line = (t->position + s.row) / axes[LAST].out;
        s.out[0] = line / axes[1].out;
        s.out[1] = line % axes[1].out;
        s.out[LAST] = (t->position + s.row) % axes[LAST].out;
        s.count = SL_MIN(axes[LAST].out - s.out[LAST], t->positions - s.row);
        task(j, t, &s);
    }
}

/* Where in an image the line of those taps starts. */
static int64_t line_offset(const job *j, const tile *t, const strip *s, int64_t deep,
                           int64_t down) {
    return sl_tap_at(&j->conv->axes[0], s->out[0], deep) * t->x.strides[0] +
           sl_tap_at(&j->conv->axes[1], s->out[1], down) * t->x.strides[1];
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

static int64_t length(sl_interval interval) { return interval.end - interval.first; }

static void gather_strip(const job *j, const tile *t, const strip *s) {
    const sl_sliding_axis *axes = j->conv->axes;
    const int64_t channels = j->conv->shape.channels, depth = sl_conv_depth(j->conv->shape);
    const int64_t stride = t->x.strides[LAST], step = times(axes[LAST].dilation, stride);
    const sl_interval deeps = sl_taps_inside(&axes[0], s->out[0]);
    const sl_interval downs = sl_taps_inside(&axes[1], s->out[1]);
    for (int64_t i = 0; i < s->count; i++) {
        const sl_interval seen = sl_taps_inside(&axes[LAST], s->out[LAST] + i);
        const bool padded = length(deeps) * length(downs) * length(seen) < j->conv->shape.taps;
        for (int64_t image = 0; image < t->images; image++) {
            float *row = t->gathered + (image * t->positions + s->row + i) * depth;
            if (padded) memset(row, 0, (size_t)depth * sizeof(float));
            if (length(seen) == 0) continue;
            const int64_t start = image * t->x.image_stride +
                                  sl_tap_at(&axes[LAST], s->out[LAST] + i, seen.first) * stride;
            for (int64_t deep = deeps.first; deep < deeps.end; deep++)
                for (int64_t down = downs.first; down < downs.end; down++)
                    copy_taps(row + ((deep * axes[1].taps + down) * axes[LAST].taps + seen.first) *
                                        channels,
                              t->x.data + start + line_offset(j, t, s, deep, down), length(seen),
                              step, channels);
        }
    }
}

/* For outputs of a strip that all see the taps `seen` of the last axis. */
static void sum_outputs(const job *j, const tile *t, const strip *s, sl_interval outs,
                        sl_interval seen) {
    const sl_depthwise_kernels *kernels = sl_variant_best(sl_depthwise_variants);
    const sl_sliding_axis *axes = j->conv->axes;
    const int64_t channels = j->all_channels, *strides = t->x.strides;
    const sl_interval deeps = sl_taps_inside(&axes[0], s->out[0]);
    const sl_interval downs = sl_taps_inside(&axes[1], s->out[1]);
    if (length(seen) == 0 || length(downs) == 0) return;
    sl_depthwise_run run = {
        .count = length(outs),
        .channels = channels,
        .x_step = times(axes[LAST].stride, strides[LAST]),
        .down = {length(downs), times(axes[1].dilation, strides[1]), axes[LAST].taps * channels},
        .across = {length(seen), times(axes[LAST].dilation, strides[LAST]), channels},
    };
    const int64_t start = sl_tap_at(&axes[LAST], s->out[LAST] + outs.first, seen.first);
    for (int64_t image = 0; image < t->images; image++) {
        for (int64_t deep = deeps.first; deep < deeps.end; deep++) {
            run.y = t->result + (image * t->positions + s->row + outs.first) * channels;
            run.x = t->x.data + image * t->x.image_stride + start * strides[LAST] +
                    line_offset(j, t, s, deep, downs.first);
            run.weights = j->arranged + seen.first * channels +
                          (deep * axes[1].taps + downs.first) * run.down.weights_step;
            kernels->add_taps(&run);
        }
    }
}

/* Those that see no padding along the last axis go together, and the others one by one. */
static void sum_strip(const job *j, const tile *t, const strip *s) {
    const sl_sliding_axis *axis = &j->conv->axes[LAST];
    const sl_interval whole = sl_outputs_inside(axis, s->out[LAST], s->count);
    for (sl_interval outs = {0}; outs.first < s->count; outs.first = outs.end) {
        outs.end = outs.first == whole.first && length(whole) ? whole.end : outs.first + 1;
        sum_outputs(j, t, s, outs, sl_taps_inside(axis, s->out[LAST] + outs.first));
    }
}

static void sum_taps(const job *j, const tile *t) {
    const int64_t rows = t->images * t->positions, width = j->all_filters;
    memset(t->result, 0, (size_t)(rows * width) * sizeof(float));
    each_strip(j, t, sum_strip);
    sl_epilogue epilogue = sl_conv_epilogue(j->conv, t->row, 0);
    if (!sl_epilogue_is_idle(&epilogue))
        sl_gemm_best_kernels()->finish(t->result, width, rows, width, &epilogue);
}

static sl_code multiply_group(const job *j, tile t, int64_t group) {
    const sl_conv *c = j->conv;
    const int64_t depth = sl_conv_depth(c->shape);
    sl_gemm_rows rows = {t.images * t.positions,
                         t.gathered,
                         t.result + group * c->shape.filters,
                         depth,
                         j->all_filters,
                         sl_conv_epilogue(c, t.row, group * c->shape.filters),
                         t.threads,
                         c->cache,
                         t.product};
    if (t.x.data) t.x.data += group * c->shape.channels;
    if (depth && j->gathers) {
        each_strip(j, &t, gather_strip);
    } else if (depth) {
        rows.a_stride = t.x.strides[LAST];
        rows.a = t.x.data + t.position * rows.a_stride;
    }
    if (c->weights) return sl_gemm_apply(c->weights->matrices[group], &rows, j->st);
    sl_gemm_product product = {.kernels = sl_gemm_best_kernels(),
                               .m = rows.m,
                               .k = depth,
                               .n = c->shape.filters,
                               .a = {rows.a, rows.a_stride, 1},
                               .b = sl_conv_group_matrix(j->arranged, c->shape, group),
                               .c = rows.c,
                               .c_stride = rows.c_stride,
                               .epilogue = rows.epilogue,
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
    t.row = image * j->positions + t.position;
    float *y =
        c->y + (c->channels_last ? t.row * width : image * width * j->positions + t.position);
    /* With one position or one filter, both orders are the same. */
    const bool in_place = c->channels_last || j->positions == 1 || width == 1;
    t.result = in_place ? y : t.product + j->product_size;
    if (sl_conv_is_depthwise(c->shape))
        sum_taps(j, &t);
    else
        for (int64_t group = 0; group < c->shape.groups; group++)
            SL_TRY(multiply_group(j, t, group));
    if (c->tail) c->tail(c->tail_context, t.result, t.row * width, t.images * t.positions * width);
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
    const sl_gemm_product product = {sl_gemm_best_kernels(), j->tile_rows,
                                     sl_conv_depth(j->conv->shape), j->all_filters};
    return sl_gemm_guess_ns(&product) * (sl_conv_is_depthwise(j->conv->shape) ? 2 : 1);
}

sl_code sl_conv_run(const sl_conv *conv, sl_status *st) {
    job j = plan(conv);
    float *scratch = conv->scratch;
    j.st = st;
    if (!conv->weights) {
        sl_conv_arrange(scratch, conv->loose_weights, conv->shape, conv->threads);
        j.arranged = scratch;
    } else if (conv->weights->arranged) {
        j.arranged = conv->weights->arranged->data;
    }
    if (j.all_images_size)
        j.x = put_channels_last(&j, j.x, conv->images, scratch + j.weights_size, conv->threads);
    if (by_winograd(conv)) {
        sl_conv reordered = *conv;
        reordered.x = j.x;
        reordered.scratch = scratch + j.all_images_size;
        return sl_winograd_run(&reordered, 0, st);
    }
    const int64_t tiles = j.image_parts * j.position_parts;
    if (j.spreads)
        sl_parallel(conv->threads, tiles, tile_ns(&j), run_tiles, &j);
    else
        for (int64_t index = 0; index < tiles; index++) SL_TRY(run_tile(&j, index, 0));
    return SL_OK;
}
