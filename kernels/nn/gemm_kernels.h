/* The inner loops of the matrix products, for one instruction set. */
#pragma once

#include "kernels/cpu.h"
#include "kernels/nn/gemm.h"

enum { SL_GEMM_OVERREAD = 16 }; /* floats in the widest vector */

/* Memory to bring into the cache: `count` runs of `length` floats, `stride` apart. */
typedef struct {
    const float *data;
    int64_t count, length, stride;
} sl_gemm_runs;

/* The operands of the product that comes next, of which `pace` runs go with each tile. */
typedef struct {
    sl_gemm_runs operands[2];
    int64_t pace[2];
} sl_gemm_upcoming;

/* Some rows of A times some rows of one panel of B. */
typedef struct {
    int64_t rows, depth; /* rows is at least 1 */
    int width;           /* 1 to panel_width */
    const float *a;
    const float *b; /* its rows are read in whole vectors; what lies past `width` has no effect */
    float *c;
    int64_t a_stride, b_stride, c_stride;
    /* C holds the sums over earlier rows of B. They go on in the same order, so where a panel is
     * cut into blocks does not change the result. */
    bool resume;
    const sl_epilogue *epilogue; /* starting at C's corner; NULL while more rows of B follow */
    const float *ahead;          /* memory to bring into the cache meanwhile */
    int64_t ahead_count;
    sl_gemm_upcoming *upcoming; /* or NULL; multiply moves it past what it has fetched */
    /* Whole vectors of C may go past the caches. Its rows are aligned to SL_ALIGNMENT, and the
     * caller ends with sl_gemm_end_stream. */
    bool stream;
} sl_gemm_block;

struct sl_gemm_kernels {
    int lanes, panel_width;
    /* The most rows and columns of A that should stay in the L2 cache while panels pass by. */
    int block_rows, block_depth;
    void (*multiply)(const sl_gemm_block *block);
    /* Copies [rows, columns]. Where to_stride leaves room, zeros fill each row's last vector. */
    void (*pack)(float *to, int64_t to_stride, sl_matrix from, int64_t rows, int64_t columns);
    /* Applies an epilogue, in place, to a product that was computed without it. */
    void (*finish)(float *c, int64_t c_stride, int64_t rows, int64_t columns,
                   const sl_epilogue *epilogue);
};

extern const sl_gemm_kernels sl_gemm_c;
extern const sl_variant sl_gemm_variants[];

static inline sl_matrix sl_matrix_from(sl_matrix matrix, int64_t row, int64_t column) {
    matrix.data += row * matrix.row_stride + column * matrix.column_stride;
    return matrix;
}

static inline bool sl_matrix_is_dense(sl_matrix matrix, int64_t columns) {
    return matrix.column_stride == 1 && matrix.row_stride == columns;
}

static inline sl_epilogue sl_epilogue_from(sl_epilogue epilogue, int64_t row, int64_t column) {
    if (epilogue.bias) epilogue.bias += column;
    if (epilogue.scale) epilogue.scale += column;
    if (epilogue.residual) epilogue.residual += row * epilogue.residual_stride + column;
    return epilogue;
}

static inline bool sl_epilogue_is_idle(const sl_epilogue *e) {
    return e->alpha == 1 && !e->scale && !e->bias && !e->activation && !e->residual && !e->bounds;
}

/* Puts streamed stores before whatever tells another thread of them. */
static inline void sl_gemm_end_stream(void) {
#if SL_HAVE_X86_KERNELS
    __builtin_ia32_sfence();
#endif
}

/* A batch narrowed to the products from `index` on; the caller sets how many. */
static inline sl_gemm_product sl_gemm_product_from(sl_gemm_product p, int64_t index) {
    int64_t a_offset, b_offset;
    sl_gemm_batch_offsets(&p.batch, index, &a_offset, &b_offset);
    p.a.data += a_offset;
    p.b.data += b_offset;
    p.c += index * p.m * p.c_stride;
    p.epilogue = sl_epilogue_from(p.epilogue, index * p.m, 0);
    return p;
}

static inline int64_t sl_gemm_parts(int64_t total, int64_t part) {
    return (total + part - 1) / part;
}

static inline int64_t sl_gemm_round_up(int64_t count, int64_t unit) {
    return sl_gemm_parts(count, unit) * unit;
}

/* Where part `index` starts when `total` things are shared evenly. */
static inline int64_t sl_gemm_part_start(int64_t total, int64_t parts, int64_t index) {
    return index * (total / parts) + SL_MIN(index, total % parts);
}

/* How many threads share each of `count` products: one, if whole ones balance well enough. */
static inline int sl_gemm_threads_each(int64_t count, int threads) {
    return count >= 4 * (int64_t)threads ? 1 : threads;
}

/* One product's time, at six vector FMAs a nanosecond. Fetching B counts as a few more rows. */
static inline double sl_gemm_guess_ns(const sl_gemm_product *product) {
    double vectors = (double)product->n / product->kernels->lanes + 1;
    return ((double)product->m + 8) * ((double)product->k + 8) * vectors / 6;
}
