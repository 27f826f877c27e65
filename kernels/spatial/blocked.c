/* Each image is cut into parts along its filters, and a part is one call into oneDNN on one thread.
 * So no primitive depends on the batch. What follows the bias is ours, and runs while the part is
 * in the cache: oneDNN's own ReLU and clip would turn NaN into a number. */
#include "engine/parallel.h"
#include "kernels/nn/primitives.h"
#include "kernels/spatial/blocked_parts.h"

enum {
    DOWN = 1,
    ACROSS = 2,
    PART_FLOATS = 1 << 15,   /* of results, which then stay in the L2 cache */
    REREAD_FLOATS = 1 << 17, /* the most of x that is read again for each such part */
    /* oneDNN's kernels keep three or four blocks of filters in registers. */
    FEWEST_BLOCKS = 12,
    MOST_TAPS = 32, /* along an axis; likewise its stride and dilation */
};

typedef struct {
    const sl_conv *conv;
    const sl_blocked_weights *weights;
    sl_conv_shape shape;
    int64_t pixels, positions; /* of x, and of y */
    int64_t all_filters, part_filters, parts;
} job;

static sl_dnnl_conv describe(const sl_conv *c, sl_conv_shape s, int block) {
    return (sl_dnnl_conv){block, s.groups, s.filters, s.channels, {c->axes[DOWN], c->axes[ACROSS]}};
}

/* oneDNN's kernels count bytes in an int, and have code for each tap. */
static bool is_modest(const sl_dnnl_conv *c) {
    int64_t x = c->groups * c->channels, y = c->groups * c->filters;
    int64_t weights = sl_dim_mul(NULL, y, c->channels);
    for (const sl_sliding_axis *a = c->axes; a < c->axes + SL_COUNT_OF(c->axes); a++) {
        if (a->in < 1 || SL_MAX(a->taps, SL_MAX(a->stride, a->dilation)) > MOST_TAPS) return false;
        x = sl_dim_mul(NULL, x, sl_dim_add(NULL, a->in, a->before + a->after));
        y = sl_dim_mul(NULL, y, a->out);
        weights = sl_dim_mul(NULL, weights, a->taps);
    }
    return weights > 0 && SL_MAX(weights, SL_MAX(x, y)) <= INT32_MAX / (int64_t)sizeof(float);
}

bool sl_blocked_is_fast(const sl_conv *conv, int block) {
    const sl_dnnl_conv whole = describe(conv, sl_blocked_shape(conv->shape, block), block);
    return is_modest(&whole) && sl_dnnl_conv_is_fast(&whole);
}

static job plan(const sl_blocked_weights *w, const sl_conv *c) {
    const sl_conv_shape s = w->shape;
    job j = {c,
             w,
             s,
             c->axes[DOWN].in * c->axes[ACROSS].in,
             c->axes[DOWN].out * c->axes[ACROSS].out,
             s.groups * s.filters};
    const int64_t unit = s.groups == 1 ? w->block : SL_MAX(s.filters, w->block);
    const int64_t all = j.all_filters / unit;
    int64_t units = SL_MAX(PART_FLOATS / (j.positions * unit), 1);
    if (s.groups == 1)
        units = j.pixels * s.channels > REREAD_FLOATS
                    ? all
                    : SL_MAX(units - units % FEWEST_BLOCKS, FEWEST_BLOCKS);
    const int64_t shares = sl_gemm_threads_each(c->images, c->threads);
    if (shares > 1) units = sl_gemm_parts(all, sl_gemm_round_up(sl_gemm_parts(all, units), shares));
    j.part_filters = units * unit;
    j.parts = sl_gemm_parts(all, units);
    return j;
}

/* Of `rows` rows of `width` results, from y's element `first` on. */
static void finish(const sl_conv *c, int64_t first, int64_t rows, int64_t width,
                   const float *bias) {
    const sl_epilogue epilogue = {
        1, bias, c->activation, c->residual ? c->residual + first : NULL, width, NULL, c->bounds};
    if (!sl_epilogue_is_idle(&epilogue))
        sl_gemm_best_kernels()->finish(c->y + first, width, rows, width, &epilogue);
    if (c->tail) c->tail(c->tail_context, c->y + first, first, rows * width);
}

static sl_code make_conv(const sl_primitive_key *key, const void *context,
                         sl_dnnl_primitive **out_conv, sl_status *st) {
    (void)context;
    return sl_dnnl_conv_create(&key->conv, out_conv, st);
}

static sl_code run_part(const void *context, int64_t item, sl_primitives *kept, sl_status *st) {
    const job *j = context;
    const sl_conv *c = j->conv;
    const int64_t image = item / j->parts, filter = item % j->parts * j->part_filters;
    const int64_t filters = SL_MIN(j->part_filters, j->all_filters - filter);
    const int64_t group = image * j->shape.groups + filter / j->shape.filters;
    const int64_t first = (image * j->all_filters + filter) * j->positions;
    sl_conv_shape part = j->shape;
    if (part.groups == 1)
        part.filters = filters;
    else
        part.groups = filters / part.filters;
    const sl_primitive_key key = {.conv = describe(c, part, j->weights->block)};
    const sl_dnnl_operands operands = {
        c->x.data + group * part.channels * j->pixels,
        (const float *)j->weights->packed->data + filter * sl_conv_depth(part),
        (const float *)j->weights->bias->data + filter, c->y + first};
    sl_dnnl_primitive *primitive;
    SL_TRY(sl_primitives_find(kept, &key, make_conv, NULL, &primitive, st));
    SL_TRY(sl_primitives_run(kept, primitive, operands, st));
    finish(c, first, 1, filters * j->positions, NULL);
    return SL_OK;
}

/* The bare sums, in Winograd's tiles. */
static sl_conv in_tiles(const job *j) {
    const sl_conv *c = j->conv;
    const int block = j->weights->block;
    return (sl_conv){
        .shape = j->shape,
        .images = c->images,
        .axes = {c->axes[0], c->axes[DOWN], c->axes[ACROSS]},
        .x = {c->x.data, j->pixels * j->shape.channels, 1, {0, c->axes[ACROSS].in * block, block}},
        .weights = j->weights->tiles,
        .y = c->y,
        .threads = c->threads,
        .cache = c->cache,
        .scratch = c->scratch,
    };
}

static void finish_blocks(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const job *j = context;
    const int block = j->weights->block;
    for (int64_t filter = first * block; filter < end * block; filter += block)
        finish(j->conv, filter * j->positions, j->positions, block,
               (const float *)j->weights->bias->data + filter % j->all_filters);
}

size_t sl_blocked_scratch_bytes(const sl_blocked_weights *weights, const sl_conv *conv) {
    if (!weights->tiles) return 0;
    const job j = plan(weights, conv);
    const sl_conv sums = in_tiles(&j);
    return (size_t)sl_winograd_scratch_floats(&sums) * sizeof(float);
}

sl_code sl_blocked_run(const sl_blocked_weights *weights, const sl_conv *conv, sl_status *st) {
    job j = plan(weights, conv);
    if (weights->tiles) {
        const sl_conv sums = in_tiles(&j);
        SL_TRY(sl_winograd_run(&sums, weights->block, st));
        sl_parallel(conv->threads, conv->images * j.all_filters / weights->block,
                    (double)j.positions, finish_blocks, &j);
        return SL_OK;
    }
    const sl_gemm_product part = {sl_gemm_best_kernels(), j.positions, sl_conv_depth(j.shape),
                                  j.part_filters};
    return sl_primitives_share(conv->cache, conv->threads, conv->images * j.parts,
                               sl_gemm_guess_ns(&part), run_part, &j, st);
}
