/* A matrix product gives what each tap of some filters makes of a run of positions, and those rows
 * are then added to the result. Threads take different filters, so they never meet. */
#include "kernels/spatial/spread.h"

#include "engine/parallel.h"
#include "kernels/nn/gemm_kernels.h"

enum { LAST = SL_SLIDING_AXES - 1, ROWS = 96, COLUMNS = 512 }; /* of a product */

/* The filters of one image and group that share their products. */
typedef struct {
    const sl_spread *s;
    const float *x, *weights;
    float *y, *product;
    int64_t filters;
} piece;

static int64_t inputs_of(const sl_spread *s) {
    return s->axes[0].in * s->axes[1].in * s->axes[2].in;
}
static int64_t outputs_of(const sl_spread *s) {
    return s->axes[0].out * s->axes[1].out * s->axes[2].out;
}

static int64_t filter_parts(const sl_spread *s) {
    return sl_gemm_parts(s->shape.filters, SL_MAX(ROWS / s->shape.taps, 1));
}

static size_t thread_bytes(const sl_spread *s) {
    return sizeof(float) * ROWS * COLUMNS +
           sl_gemm_scratch_bytes(sl_gemm_best_kernels(), ROWS, s->shape.channels, 1);
}

size_t sl_spread_scratch_bytes(const sl_spread *s) { return thread_bytes(s) * (size_t)s->threads; }

/* Adds one tap's values, of the positions from `position` on, to its filter's plane. */
static void scatter(const sl_sliding_axis axes[], int64_t tap, const float *values,
                    int64_t position, int64_t count, float *plane) {
    const sl_sliding_axis *axis = &axes[LAST];
    const int64_t line_tap = tap / axis->taps;
    for (int64_t done = 0, length; done < count; done += length) {
        const int64_t line = (position + done) / axis->in, at = (position + done) % axis->in;
        const int64_t deep = sl_tap_at(&axes[0], line / axes[1].in, line_tap / axes[1].taps);
        const int64_t down = sl_tap_at(&axes[1], line % axes[1].in, line_tap % axes[1].taps);
        length = SL_MIN(axis->in - at, count - done);
        if (deep < 0 || deep >= axes[0].out || down < 0 || down >= axes[1].out) continue;
        const int64_t start = sl_tap_at(axis, at, tap % axis->taps);
        const sl_interval seen = sl_steps_inside(start, axis->stride, length, axis->out);
        float *y = plane + (deep * axes[1].out + down) * axis->out;
        for (int64_t i = seen.first; i < seen.end; i++)
            y[start + i * axis->stride] += values[done + i];
    }
}

static void spread_block(const piece *p, int64_t row, int64_t position) {
    const sl_spread *s = p->s;
    const int64_t taps = s->shape.taps;
    const sl_gemm_product product = {
        .kernels = sl_gemm_best_kernels(),
        .m = SL_MIN(ROWS, p->filters * taps - row),
        .k = s->shape.channels,
        .n = SL_MIN(COLUMNS, inputs_of(s) - position),
        .a = {p->weights + row, 1, s->shape.filters * taps},
        .b = {p->x + position, inputs_of(s), 1},
        .c = p->product,
        .c_stride = COLUMNS,
        .epilogue = {.alpha = 1},
        .threads = 1,
        .scratch = p->product + (ptrdiff_t)ROWS * COLUMNS,
    };
    sl_gemm_way_own.run(&product, NULL);
    for (int64_t i = 0; i < product.m; i++)
        scatter(s->axes, (row + i) % taps, p->product + i * COLUMNS, position, product.n,
                p->y + (row + i) / taps * outputs_of(s));
}

static void run_piece(const sl_spread *s, int64_t index, float *scratch) {
    const sl_conv_shape shape = s->shape;
    const int64_t parts = filter_parts(s), slab = index / parts, group = slab % shape.groups;
    const int64_t first = sl_gemm_part_start(shape.filters, parts, index % parts);
    piece p = {s, .y = s->y + (slab * shape.filters + first) * outputs_of(s), .product = scratch};
    p.filters = sl_gemm_part_start(shape.filters, parts, index % parts + 1) - first;
    for (int64_t f = 0; f < p.filters; f++) {
        const float bias = s->bias ? s->bias[group * shape.filters + first + f] : 0;
        for (float *y = p.y + f * outputs_of(s), *end = y + outputs_of(s); y < end; y++) *y = bias;
    }
    if (shape.channels == 0 || inputs_of(s) == 0) return;
    p.x = s->x + slab * shape.channels * inputs_of(s);
    p.weights = s->weights + (group * shape.channels * shape.filters + first) * shape.taps;
    for (int64_t position = 0; position < inputs_of(s); position += COLUMNS)
        for (int64_t row = 0; row < p.filters * shape.taps; row += ROWS)
            spread_block(&p, row, position);
}

static void run_pieces(void *context, int64_t first, int64_t end, int thread) {
    const sl_spread *s = context;
    for (int64_t index = first; index < end; index++)
        run_piece(s, index, (float *)((char *)s->scratch + (size_t)thread * thread_bytes(s)));
}

void sl_spread_run(const sl_spread *s) {
    const sl_gemm_product piece_like = {sl_gemm_best_kernels(), ROWS, s->shape.channels,
                                        inputs_of(s)};
    sl_parallel(s->threads, s->images * s->shape.groups * filter_parts(s),
                sl_gemm_guess_ns(&piece_like), run_pieces, (void *)s);
}
