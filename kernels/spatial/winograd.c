/* Winograd's method. A block of tiles becomes points, each point is one matrix product over the
 * channels, and the results become pixels again. That takes (m + 2)^2 multiplications for m^2
 * outputs, in place of 9 each. */
#include <string.h>

#include "engine/parallel.h"
#include "kernels/spatial/conv_parts.h"
#include "kernels/spatial/depthwise.h"
#include "kernels/spatial/winograd_kernels.h"

enum { DOWN = 1, ACROSS = 2, TAPS = 9, FEWEST_TILES = 24, MOST_TILES = 128 };

static void weigh_point(float *to, int m, int point, sl_conv_shape s, const float *arranged) {
    float shares[TAPS];
    for (int tap = 0; tap < TAPS; tap++)
        shares[tap] = (float)(sl_winograd_filter_share(m, point / (m + 2), tap / 3) *
                              sl_winograd_filter_share(m, point % (m + 2), tap % 3));
    memset(to, 0, (size_t)(s.filters * s.channels) * sizeof(float));
    for (int64_t f = 0; f < s.filters; f++)
        sl_add_rows(to + f * s.channels, arranged + f * TAPS * s.channels, s.channels, shares, TAPS,
                    s.channels);
}

sl_code sl_winograd_pack(sl_conv_weights *weights, sl_conv_shape s, const float *arranged,
                         const sl_gemm_backend *backend, sl_status *st) {
    const int m = weights->winograd;
    float *matrix = sl_alloc((size_t)(s.filters * s.channels) * sizeof(float));
    sl_code code = matrix ? SL_OK : sl_no_memory(st);
    for (int point = 0; code == SL_OK && point < (m + 2) * (m + 2); point++) {
        weigh_point(matrix, m, point, s, arranged);
        code = sl_gemm_weights_create(backend, sl_gemm_best_kernels(),
                                      (sl_matrix){matrix, 1, s.channels}, s.channels, s.filters,
                                      &weights->matrices[point], st);
        weights->count += code == SL_OK;
    }
    sl_free(matrix);
    return code;
}

typedef struct {
    const sl_conv *conv;
    const sl_winograd_kernels *kernels;
    int m;
    int64_t tiles_down, tiles_across, tiles, blocks;
    bool spreads;              /* threads take a block each, instead of sharing every block */
    int64_t in_step, out_step; /* from point to point */
    /* Scratch holds a pixel of zeros, a spare pixel for each thread, and then blocks' points. */
    int64_t pixel_size, block_size;
    int64_t in_run, out_run; /* channels that lie side by side in x, and in y */
    sl_status *st;
} job;

static job plan(const sl_conv *c) {
    const sl_conv_shape s = c->shape;
    const int m = c->weights->winograd;
    job j = {c, sl_variant_best(sl_winograd_variants), m, sl_gemm_parts(c->axes[DOWN].out, m),
             sl_gemm_parts(c->axes[ACROSS].out, m)};
    j.tiles = c->images * j.tiles_down * j.tiles_across;
    /* Each block reads all weights, so its points may take as much of the caches as they do. */
    const int64_t even = s.channels * s.filters / (s.channels + s.filters);
    j.blocks = sl_gemm_parts(j.tiles, SL_MAX(SL_MIN(even, MOST_TILES), FEWEST_TILES));
    j.spreads = sl_conv_products_are_ours(c) && j.blocks >= 2 * (int64_t)c->threads;
    /* One line more keeps the points of a tile out of each other's cache sets. */
    const int64_t most = sl_gemm_parts(j.tiles, j.blocks);
    j.in_step = sl_conv_room(most * s.channels + 1);
    j.out_step = sl_conv_room(most * s.filters + 1);
    j.pixel_size = sl_conv_room(SL_MAX(s.channels, s.filters));
    j.block_size = c->weights->count * (j.in_step + j.out_step);
    return j;
}

static int64_t block_offset(const job *j, int thread) {
    return (1 + j->conv->threads) * j->pixel_size + thread * j->block_size;
}

int64_t sl_winograd_scratch_floats(const sl_conv *conv) {
    const job j = plan(conv);
    return block_offset(&j, j.spreads ? conv->threads : 1);
}

typedef struct {
    const job *j;
    int64_t first, count; /* of its tiles */
    float *in, *out;
    int thread; /* that has the block to itself, or 0 */
    sl_code code;
} block;

/* Of a tile's first output. */
typedef struct {
    int64_t image, down, across;
} corner;

static corner corner_of(const job *j, int64_t tile) {
    const int64_t row = tile / j->tiles_across;
    return (corner){row / j->tiles_down, row % j->tiles_down * j->m, tile % j->tiles_across * j->m};
}

static void read_tiles(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const block *b = context;
    const sl_conv *c = b->j->conv;
    const int side = b->j->m + 2;
    const int64_t run = b->j->in_run, plane = run * c->axes[DOWN].in * c->axes[ACROSS].in;
    for (int64_t tile = first; tile < end; tile++) {
        const corner at = corner_of(b->j, b->first + tile);
        const int64_t top = at.down - c->axes[DOWN].before,
                      left = at.across - c->axes[ACROSS].before;
        const sl_interval rows = sl_steps_inside(top, 1, side, c->axes[DOWN].in);
        const sl_interval columns = sl_steps_inside(left, 1, side, c->axes[ACROSS].in);
        const float *pixels[SL_WINOGRAD_POINTS];
        for (int i = 0; i < side * side; i++) pixels[i] = c->scratch;
        for (int64_t i = rows.first; i < rows.end; i++)
            for (int64_t k = columns.first; k < columns.end; k++)
                pixels[i * side + k] = c->x.data + at.image * c->x.image_stride +
                                       (top + i) * c->x.strides[DOWN] +
                                       (left + k) * c->x.strides[ACROSS];
        for (int64_t channel = 0; channel < c->shape.channels; channel += run) {
            for (int i = 0; channel && i < side * side; i++)
                pixels[i] += pixels[i] == c->scratch ? 0 : plane;
            b->j->kernels->to_points(b->j->m, b->in + tile * c->shape.channels + channel,
                                     b->j->in_step, pixels, run);
        }
    }
}

static void multiply_points(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    block *b = context;
    const sl_conv *c = b->j->conv;
    for (int64_t p = first; p < end && b->code == SL_OK; p++) {
        const sl_gemm_rows rows = {b->count,
                                   b->in + p * b->j->in_step,
                                   b->out + p * b->j->out_step,
                                   c->shape.channels,
                                   c->shape.filters,
                                   {.alpha = 1},
                                   sl_conv_products_are_ours(c) ? 1 : c->threads,
                                   c->cache};
        const sl_code code = sl_gemm_apply(c->weights->matrices[p], &rows, b->j->st);
        if (code != SL_OK) b->code = code;
    }
}

static void finish_pixels(const sl_conv *c, int64_t position, int64_t count) {
    const int64_t filters = c->shape.filters;
    float *y = c->y + position * filters;
    const sl_epilogue epilogue = sl_conv_epilogue(c, position, 0);
    if (!sl_epilogue_is_idle(&epilogue))
        sl_gemm_best_kernels()->finish(y, filters, count, filters, &epilogue);
    if (c->tail) c->tail(c->tail_context, y, position * filters, count * filters);
}

static void write_tiles(void *context, int64_t first, int64_t end, int thread) {
    const block *b = context;
    const sl_conv *c = b->j->conv;
    const int m = b->j->m;
    const int64_t height = c->axes[DOWN].out, width = c->axes[ACROSS].out;
    const int64_t run = b->j->out_run, plane = run * height * width;
    float *spare = (float *)c->scratch + (1 + b->thread + thread) * b->j->pixel_size;
    for (int64_t tile = first; tile < end; tile++) {
        const corner at = corner_of(b->j, b->first + tile);
        const int64_t position = (at.image * height + at.down) * width + at.across;
        const int64_t rows = SL_MIN(m, height - at.down), columns = SL_MIN(m, width - at.across);
        float *image = c->y + at.image * height * width * c->shape.filters;
        float *pixels[SL_WINOGRAD_POINTS];
        for (int i = 0; i < m * m; i++) pixels[i] = spare;
        for (int64_t i = 0; i < rows; i++)
            for (int64_t k = 0; k < columns; k++)
                pixels[i * m + k] = image + ((at.down + i) * width + at.across + k) * run;
        for (int64_t filter = 0; filter < c->shape.filters; filter += run) {
            for (int i = 0; filter && i < m * m; i++) pixels[i] += pixels[i] == spare ? 0 : plane;
            b->j->kernels->to_pixels(m, pixels, b->out + tile * c->shape.filters + filter,
                                     b->j->out_step, run);
        }
        for (int64_t i = 0; i < rows; i++) finish_pixels(c, position + i * width, columns);
    }
}

static double point_ns(const job *j) {
    const sl_conv_shape s = j->conv->shape;
    return sl_gemm_guess_ns(
        &(sl_gemm_product){sl_gemm_best_kernels(), j->tiles / j->blocks, s.channels, s.filters});
}

static sl_code run_block(const job *j, int64_t index, int thread) {
    const sl_conv *c = j->conv;
    const int threads = j->spreads ? 1 : c->threads;
    const int64_t points = c->weights->count;
    block b = {j, sl_gemm_part_start(j->tiles, j->blocks, index), .thread = thread};
    b.count = sl_gemm_part_start(j->tiles, j->blocks, index + 1) - b.first;
    b.in = (float *)c->scratch + block_offset(j, thread);
    b.out = b.in + points * j->in_step;
    sl_parallel(threads, b.count, (double)(points * c->shape.channels) / 8, read_tiles, &b);
    sl_parallel(sl_conv_products_are_ours(c) ? threads : 1, points, point_ns(j), multiply_points,
                &b);
    SL_TRY(b.code);
    sl_parallel(threads, b.count, (double)(points * c->shape.filters) / 8, write_tiles, &b);
    return SL_OK;
}

/* Blocks are spread only over products of ours, which cannot fail. */
static void run_blocks(void *context, int64_t first, int64_t end, int thread) {
    for (int64_t index = first; index < end; index++) run_block(context, index, thread);
}

sl_code sl_winograd_run(const sl_conv *conv, int lanes, sl_status *st) {
    job j = plan(conv);
    j.in_run = lanes ? lanes : conv->shape.channels;
    j.out_run = lanes ? lanes : conv->shape.filters;
    j.st = st;
    memset(conv->scratch, 0, (size_t)j.pixel_size * sizeof(float));
    if (j.spreads)
        sl_parallel(conv->threads, j.blocks, point_ns(&j) * (double)conv->weights->count,
                    run_blocks, &j);
    else
        for (int64_t index = 0; index < j.blocks; index++) SL_TRY(run_block(&j, index, 0));
    return SL_OK;
}
