/* The products' inner loops. A tile of C stays in registers while a panel of B streams past it.
 * A is read where it lies, one broadcast at a time, so it needs no packing. */
#include "kernels/math/vector_math.h"
#include "kernels/nn/gemm_kernels.h"
#include "kernels/nn/tiles.h"

enum {
    /* The widest tile has 6 rows: 24 sums in 32 registers, or 12 in 16. Narrower ones have 8, which
     * is enough independent sums to keep two FMA units busy. */
    PANEL_VECTORS = SL_LANES / 4,
    WIDE_ROWS = 6,
    NARROW_ROWS = 8,
    LINE_BYTES = 64,
    LINE = LINE_BYTES / sizeof(float),
};

/* Masked loads and stores are slow on some CPUs, so whole vectors avoid them. */
SL_INLINE vf load(const float *from, int64_t count) {
    return count >= SL_LANES ? vf_load(from) : vf_load_part(from, (int)count, 0);
}

SL_INLINE void store(float *to, vf x, int64_t count) {
    if (count >= SL_LANES)
        vf_store(to, x);
    else
        vf_store_part(to, x, (int)count);
}

SL_INLINE void stream(float *to, vf x) {
#if SL_LANES == 8
    _mm256_stream_ps(to, x);
#elif defined(__AVX512F__)
    _mm512_stream_ps(to, x);
#else
    vf_store(to, x);
#endif
}

/* Epilogues */

SL_INLINE vf activate(sl_activation activation, vf x) {
    switch (activation) {
    case SL_ACTIVATION_RELU: return vf_max(vf_set(0), x);
    case SL_ACTIVATION_GELU: return vf_gelu(x);
    case SL_ACTIVATION_GELU_TANH: return vf_gelu_tanh(x);
    case SL_ACTIVATION_TANH: return vf_tanh(x);
    case SL_ACTIVATION_SIGMOID: return vf_sigmoid(x);
    default: return x;
    }
}

SL_INLINE void finish_vector(float *c, int64_t count, const sl_epilogue *e, int64_t row,
                             int64_t column, sl_activation activation) {
    vf bias = e->bias ? load(e->bias + column, count) : vf_set(0);
    vf factor = e->scale ? e->alpha * load(e->scale + column, count) : vf_set(e->alpha);
    vf x = activate(activation, vf_fma(load(c, count), factor, bias));
    if (e->residual) x += load(e->residual + row * e->residual_stride + column, count);
    if (e->bounds) x = vf_hold(x, vf_set(e->bounds[0]), vf_set(e->bounds[1]));
    store(c, x, count);
}

SL_INLINE void finish_with(float *c, int64_t c_stride, int64_t rows, int64_t columns, sl_epilogue e,
                           sl_activation activation) {
    for (int64_t i = 0; i < rows; i++, c += c_stride) {
        int64_t j = 0;
        for (; j + SL_LANES <= columns; j += SL_LANES)
            finish_vector(c + j, SL_LANES, &e, i, j, activation);
        if (j < columns) finish_vector(c + j, columns - j, &e, i, j, activation);
    }
}

static void finish(float *c, int64_t c_stride, int64_t rows, int64_t columns,
                   const sl_epilogue *e) {
#define FINISH(activation)                                                                         \
    case activation: finish_with(c, c_stride, rows, columns, *e, activation); break
    switch (e->activation) {
        FINISH(SL_ACTIVATION_NONE);
        FINISH(SL_ACTIVATION_RELU);
        FINISH(SL_ACTIVATION_GELU);
        FINISH(SL_ACTIVATION_GELU_TANH);
        FINISH(SL_ACTIVATION_TANH);
        FINISH(SL_ACTIVATION_SIGMOID);
    default: break;
    }
}

/* Tiles. `rows` and `vectors` are constants once these are inlined, so sums[][] are registers. */

typedef struct {
    const sl_gemm_block *block;
    int64_t row;       /* the tile's first, within the block */
    const char *ahead; /* the next address to prefetch */
    int64_t pace;      /* how far each prefetch moves it */
} cursor;

typedef vf tile_sums[NARROW_ROWS][PANEL_VECTORS];

/* Loops with j over a row's vectors, and with i over the rows as well. */
#define EACH_VECTOR UNROLL for (ptrdiff_t j = 0; j < vectors; j++)
#define EACH_SUM UNROLL for (ptrdiff_t i = 0; i < rows; i++) EACH_VECTOR

/* For each row of B: enough for two tiles to fetch a whole block between them. */
SL_INLINE int prefetches(int vectors) { return vectors / 2; }

SL_INLINE void accumulate(tile_sums sums, int rows, int vectors, cursor *at) {
    const sl_gemm_block *block = at->block;
    const int64_t a_stride = block->a_stride, b_stride = block->b_stride, pace = at->pace;
    const float *a = block->a + at->row * a_stride, *end = a + block->depth, *b = block->b;
    const char *ahead = at->ahead;
    for (; a < end; a++, b += b_stride) {
        UNROLL for (int i = 0; i < prefetches(vectors); i++, ahead += pace) {
            __builtin_prefetch(ahead, 0, 2);
        }
        vf panel[PANEL_VECTORS];
        EACH_VECTOR panel[j] = vf_load(b + j * SL_LANES);
        EACH_SUM sums[i][j] = vf_fma(vf_set(a[i * a_stride]), panel[j], sums[i][j]);
    }
    at->ahead = ahead;
}

/* How much of a tile lies in C: all of it, or all but some lanes of each row's last vector. */
typedef struct {
    int vectors;
    bool whole;
    int last_lanes;
} extent;

SL_INLINE vf tile_load(const float *row, ptrdiff_t j, extent in) {
    if (in.whole || j + 1 < in.vectors) return vf_load(row + j * SL_LANES);
    return vf_load_part(row + j * SL_LANES, in.last_lanes, 0);
}

SL_INLINE void tile_store(float *row, ptrdiff_t j, extent in, vf x) {
    if (in.whole || j + 1 < in.vectors)
        vf_store(row + j * SL_LANES, x);
    else
        vf_store_part(row + j * SL_LANES, x, in.last_lanes);
}

SL_INLINE void write_tile(tile_sums sums, int rows, extent in, const cursor *at) {
    const int vectors = in.vectors;
    const sl_epilogue *e = at->block->epilogue;
    if (e && e->activation == SL_ACTIVATION_NONE) {
        EACH_VECTOR {
            vf bias = e->bias ? tile_load(e->bias, j, in) : vf_set(0);
            vf factor = e->scale ? e->alpha * tile_load(e->scale, j, in) : vf_set(e->alpha);
            UNROLL for (int i = 0; i < rows; i++) sums[i][j] = vf_fma(sums[i][j], factor, bias);
        }
        if (e->residual) {
            const float *residual = e->residual + at->row * e->residual_stride;
            EACH_SUM sums[i][j] += tile_load(residual + i * e->residual_stride, j, in);
        }
        if (e->bounds) {
            const vf lowest = vf_set(e->bounds[0]), highest = vf_set(e->bounds[1]);
            EACH_SUM sums[i][j] = vf_hold(sums[i][j], lowest, highest);
        }
    }
    const int64_t stride = at->block->c_stride;
    float *c = at->block->c + at->row * stride;
    if (in.whole && at->block->stream) {
        EACH_SUM stream(c + i * stride + j * SL_LANES, sums[i][j]);
    } else {
        EACH_SUM tile_store(c + i * stride, j, in, sums[i][j]);
    }
}

SL_INLINE void tile(cursor *at, int rows, int vectors) {
    const sl_gemm_block *block = at->block;
    const float *c = block->c + at->row * block->c_stride;
    const extent in = {vectors, false, block->width - (vectors - 1) * SL_LANES};
    tile_sums sums;
    EACH_SUM sums[i][j] = vf_set(0);
    if (block->resume) EACH_SUM sums[i][j] = tile_load(c + i * block->c_stride, j, in);
    accumulate(sums, rows, vectors, at);
    if (in.last_lanes < SL_LANES)
        write_tile(sums, rows, in, at);
    else
        write_tile(sums, rows, (extent){vectors, true}, at);
}

#define WIDE_TILES(X, v) X(1, v) X(2, v) X(3, v) X(4, v) X(5, v) X(6, v)
#define NARROW_TILES(X, v) WIDE_TILES(X, v) X(7, v) X(8, v)
#if SL_LANES == 16
#define TILES(X) NARROW_TILES(X, 1) NARROW_TILES(X, 2) NARROW_TILES(X, 3) WIDE_TILES(X, 4)
#else
#define TILES(X) NARROW_TILES(X, 1) WIDE_TILES(X, 2)
#endif
#define DEFINE_TILE(r, v)                                                                          \
    static void tile_##r##x##v(cursor *at) { tile(at, r, v); }
#define LIST_TILE(r, v) [v][r] = tile_##r##x##v,

TILES(DEFINE_TILE)

static void (*const tiles[PANEL_VECTORS + 1][NARROW_ROWS + 1])(cursor *) = {TILES(LIST_TILE)};

static void prefetch_rows(const float *corner, int64_t stride, int64_t rows, int width) {
    for (int64_t i = 0; i < rows; i++, corner += stride)
        for (int j = 0; j < width; j += LINE) __builtin_prefetch(corner + j);
}

static void fetch_runs(sl_gemm_runs *runs, int64_t count) {
    for (; count && runs->count; count--, runs->count--, runs->data += runs->stride) {
        const char *at = (const char *)runs->data, *end = (const char *)(runs->data + runs->length);
        for (at -= (uintptr_t)at % LINE_BYTES; at < end; at += LINE_BYTES)
            __builtin_prefetch(at, 0, 2);
    }
}

/* Prefetches are spread over all `count` tiles, since a burst of them stalls the loads behind it.
 * A lone tile only waits for memory, and the CPU's own prefetcher serves that as well. */
static cursor first_tile(const sl_gemm_block *block, int vectors, int64_t count) {
    int64_t bytes = block->ahead_count * (int64_t)sizeof(float);
    int64_t chances = count * block->depth * prefetches(vectors);
    if (!bytes || !chances || count == 1) return (cursor){block, .ahead = (const char *)block};
    return (cursor){block, .ahead = (const char *)block->ahead,
                    .pace = SL_MIN(sl_gemm_parts(bytes, chances), LINE_BYTES)};
}

/* Rows are shared evenly, so that no tile is left with too few sums: 14 rows are 5 + 5 + 4. */
static void multiply(const sl_gemm_block *block) {
    const int width = block->width, vectors = (int)sl_gemm_parts(width, SL_LANES);
    const int64_t count = vectors == PANEL_VECTORS ? sl_gemm_parts(block->rows, WIDE_ROWS)
                                                   : sl_gemm_parts(block->rows, NARROW_ROWS);
    const int64_t least = block->rows / count, taller = block->rows % count;
    const int64_t stride = block->c_stride;
    cursor at = first_tile(block, vectors, count);
    for (int64_t i = 0; i < count; i++) {
        int64_t rows = least + (i < taller);
        float *c = block->c + at.row * stride;
        sl_epilogue e = {0};
        if (block->epilogue) e = sl_epilogue_from(*block->epilogue, at.row, 0);
        if (e.residual) prefetch_rows(e.residual, e.residual_stride, rows, width);
        /* With many rows, C does not stay in the L1 cache. */
        if (i + 4 < count && !block->stream) prefetch_rows(c + rows * stride, stride, least, width);
        for (int o = 0; block->upcoming && o < 2; o++)
            fetch_runs(&block->upcoming->operands[o], block->upcoming->pace[o]);
        tiles[vectors][rows](&at);
        /* An activation's constants would push the sums out of the registers, so it runs on the
         * stored tile. */
        if (e.activation != SL_ACTIVATION_NONE) finish(c, stride, rows, width, &e);
        at.row += rows;
    }
}

/* Packing */

/* Transposes up to a vector's worth of rows and of columns, from columns that are contiguous. */
SL_INLINE void pack_square(float *to, int64_t to_stride, int64_t room, sl_matrix from, int64_t rows,
                           int64_t columns) {
    vf square[SL_LANES];
    UNROLL for (int j = 0; j < SL_LANES; j++) square[j] =
        j < columns ? load(from.data + j * from.column_stride, rows) : vf_set(0);
    vf_transpose(square);
    UNROLL for (int i = 0; i < SL_LANES; i++) {
        if (i < rows) store(to + i * to_stride, square[i], room);
    }
}

static void pack_columns(float *to, int64_t to_stride, sl_matrix from, int64_t rows,
                         int64_t columns) {
    for (int64_t j = 0; j < columns; j += SL_LANES) {
        int64_t i = 0, room = to_stride - j;
        for (; room >= SL_LANES && i + SL_LANES <= rows; i += SL_LANES)
            pack_square(to + i * to_stride + j, to_stride, SL_LANES, sl_matrix_from(from, i, j),
                        SL_LANES, columns - j);
        for (; i < rows; i += SL_LANES)
            pack_square(to + i * to_stride + j, to_stride, room, sl_matrix_from(from, i, j),
                        rows - i, columns - j);
    }
}

SL_INLINE vf load_strided(const float *from, int64_t stride, int64_t count) {
    if (stride == 1) return load(from, count);
    float lanes[SL_LANES] = {0};
    for (int64_t j = 0; j < SL_MIN(count, SL_LANES); j++) lanes[j] = from[j * stride];
    return vf_load(lanes);
}

static void pack(float *to, int64_t to_stride, sl_matrix from, int64_t rows, int64_t columns) {
    if (from.row_stride == 1 && from.column_stride != 1) {
        pack_columns(to, to_stride, from, rows, columns);
        return;
    }
    for (int64_t i = 0; i < rows; i++, to += to_stride) {
        for (int64_t j = 0; j < columns; j += SL_LANES) {
            vf x = load_strided(sl_matrix_from(from, i, j).data, from.column_stride, columns - j);
            store(to + j, x, to_stride - j);
        }
    }
}

const sl_gemm_kernels SL_SIMD(sl_gemm) = {
    .lanes = SL_LANES,
    .panel_width = PANEL_VECTORS * SL_LANES,
    .block_rows = SL_LANES == 16 ? 288 : 144,
    .block_depth = 384,
    .multiply = multiply,
    .pack = pack,
    .finish = finish,
};
