/* The narrow products' inner loops, compiled once for each dot-product instruction. A tile of C
 * stays in registers while a panel streams past it, and is scaled on its way out. */
#if SL_DOT_BF16
#include "kernels/nn/narrow_bf16.h"
#else
#include "kernels/nn/narrow_int8.h"
#endif

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define UNROLLED for /* instrumented, the unrolled tiles take too long to compile */
#else
#define UNROLLED _Pragma("GCC unroll 8") for
#endif

/* 24 sums in 32 registers, or 12 in 16. */
enum { TILE_ROWS = 6, PANEL_VECTORS = SL_LANES / 4, LINE_BYTES = 64 };

/* Where in its block a tile lies, and how far the next panel has been fetched. */
typedef struct {
    const sl_narrow_block *block;
    int64_t row, words;
    const char *ahead;
    int64_t pace;
    vf factors[PANEL_VECTORS], biases[PANEL_VECTORS];
} tile_place;

#define ACROSS UNROLLED(ptrdiff_t j = 0; j < vectors; j++)
#define DOWN UNROLLED(ptrdiff_t i = 0; i < rows; i++)

typedef sum_vector tile_sums[TILE_ROWS][PANEL_VECTORS];

SL_INLINE void add_panel(tile_sums sums, int rows, int vectors, tile_place *at) {
    const int64_t a_stride = at->block->a->stride, stride = (int64_t)vectors * SL_LANES;
    const uint32_t *a = at->block->a->words + at->row * a_stride, *end = a + at->words;
    const uint32_t *b = at->block->panel + SL_PANEL_HEAD * stride;
    const char *ahead = at->ahead;
    const int64_t pace = at->pace;
    do {
        __builtin_prefetch(ahead, 0, 2);
        __builtin_prefetch(ahead + pace, 0, 2);
        ahead += 2 * pace;
        vi weights[PANEL_VECTORS];
        ACROSS memcpy(&weights[j], b + j * SL_LANES, sizeof(vi));
        DOWN {
            const vi word = (int32_t)a[i * a_stride] + (vi){0};
            ACROSS sums[i][j] = add_words(sums[i][j], word, weights[j]);
        }
        b += stride;
    } while (++a < end);
    at->ahead = ahead;
}

/* Adds rows of floats to a tile of which only `last_lanes` of the last vector lie in C. */
#define LANES(j) ((j) + 1 < vectors ? SL_LANES : last_lanes)

SL_INLINE void put_tile(tile_sums sums, int rows, int vectors, int last_lanes, bool resume,
                        const tile_place *at) {
    const sl_narrow_block *block = at->block;
    const sl_epilogue *e = &block->epilogue;
    const sl_row_scale *scales = block->a->scales + at->row;
    const int64_t c_stride = block->c_stride, residual_stride = e->residual_stride;
    float *c = block->c + at->row * c_stride;
    vf y[TILE_ROWS][PANEL_VECTORS];
    DOWN ACROSS {
        const vf before =
            resume ? vf_get(c + i * c_stride + j * SL_LANES, LANES(j), 0) : at->biases[j];
        y[i][j] = scale_sum(sums[i][j], &scales[i], at->factors[j], before);
    }
    if (e->residual && block->last && !e->activation) {
        const float *residual = e->residual + at->row * residual_stride;
        DOWN ACROSS y[i][j] += vf_get(residual + i * residual_stride + j * SL_LANES, LANES(j), 0);
    }
    if (e->bounds && block->last && !e->activation) {
        const vf lowest = vf_set(e->bounds[0]), highest = vf_set(e->bounds[1]);
        DOWN ACROSS y[i][j] = vf_hold(y[i][j], lowest, highest);
    }
    DOWN ACROSS vf_put(c + i * c_stride + j * SL_LANES, y[i][j], LANES(j));
}

SL_INLINE void tile(tile_place *at, int rows, int vectors) {
    const sl_narrow_block *block = at->block;
    const uint32_t *totals = block->panel + (ptrdiff_t)SL_PANEL_TOTALS * vectors * SL_LANES;
    const int last_lanes = block->width - (vectors - 1) * SL_LANES;
    tile_sums sums;
    DOWN ACROSS sums[i][j] = first_sum(&block->a->scales[at->row + i], totals + j * SL_LANES);
    add_panel(sums, rows, vectors, at);
    if (last_lanes == SL_LANES && !block->resume)
        put_tile(sums, rows, vectors, SL_LANES, false, at);
    else
        put_tile(sums, rows, vectors, last_lanes, block->resume, at);
}

#define HEIGHTS(X, v) X(1, v) X(2, v) X(3, v) X(4, v) X(5, v) X(6, v)
#if SL_LANES == 16
#define SHAPES(X) HEIGHTS(X, 1) HEIGHTS(X, 2) HEIGHTS(X, 3) HEIGHTS(X, 4)
#else
#define SHAPES(X) HEIGHTS(X, 1) HEIGHTS(X, 2)
#endif
#define DEFINE(r, v)                                                                               \
    static void narrow_##r##x##v(tile_place *at) { tile(at, r, v); }
#define LIST(r, v) [v][r] = narrow_##r##x##v,

SHAPES(DEFINE)

static void (*const tiles[PANEL_VECTORS + 1][TILE_ROWS + 1])(tile_place *) = {SHAPES(LIST)};

static void read_columns(tile_place *at, int vectors) {
    const sl_narrow_block *block = at->block;
    const sl_epilogue *e = &block->epilogue;
    const uint32_t *scales = block->panel + (ptrdiff_t)SL_PANEL_SCALES * vectors * SL_LANES;
    for (ptrdiff_t j = 0, column = 0; j < vectors; j++, column += SL_LANES) {
        const int lanes = (int)SL_MIN(block->width - column, SL_LANES);
        const vf scale = e->scale ? vf_get(e->scale + column, lanes, 0) : vf_set(1);
        at->factors[j] = column_factor(scale * e->alpha, scales + column);
        at->biases[j] = e->bias ? vf_get(e->bias + column, lanes, 0) : vf_set(0);
    }
}

SL_INLINE void fetch_tile(const float *corner, int64_t stride, int64_t rows, int width) {
    for (int64_t i = 0; i < rows; i++)
        for (int j = 0; j < width; j += LINE_BYTES / (int)sizeof(float))
            __builtin_prefetch(corner + i * stride + j);
}

/* Rows are shared evenly among the tiles, and so are the prefetches of the next panel. */
static void multiply(const sl_narrow_block *block) {
    const int vectors = (int)sl_gemm_parts(block->width, SL_LANES);
    const int64_t count = sl_gemm_parts(block->a->count, TILE_ROWS);
    const int64_t least = block->a->count / count, taller = block->a->count % count;
    const sl_epilogue *e = &block->epilogue;
    tile_place at = {block, .words = sl_gemm_parts(block->a->depth, PER_WORD),
                     .ahead = block->ahead};
    if (count > 1)
        at.pace = SL_MIN(sl_gemm_parts(block->ahead_bytes, 2 * count * at.words), LINE_BYTES);
    read_columns(&at, vectors);
    for (int64_t i = 0; i < count; i++) {
        const int64_t rows = least + (i < taller);
        fetch_tile(block->c + at.row * block->c_stride, block->c_stride, rows, block->width);
        if (e->residual)
            fetch_tile(e->residual + at.row * e->residual_stride, e->residual_stride, rows,
                       block->width);
        tiles[vectors][rows](&at);
        if (e->activation && block->last) sl_narrow_activate(block, at.row, rows);
        at.row += rows;
    }
}

const sl_narrow_kernels SL_SIMD(sl_narrow) = {
    .backend = SL_NARROW_BACKEND(FORMAT_NAME),
    .per_word = PER_WORD,
    .lanes = SL_LANES,
    .panel_width = PANEL_VECTORS * SL_LANES,
    .narrow_panel = narrow_panel,
    .narrow_rows = narrow_rows,
    .multiply = multiply,
};
