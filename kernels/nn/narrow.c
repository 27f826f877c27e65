/* Narrow products: the loops over blocks, and their division over a team. Packed weights hold the
 * panels of the first block of K one after another, then those of the next. */
#include "kernels/nn/narrow.h"

#include <string.h>

#include "engine/alloc.h"
#include "engine/parallel.h"

enum {
    /* A block of A stays in the L2 cache beside two panels, and has rows enough to repay them. */
    BLOCK_WORDS = 64 << 10,
    BLOCK_ROWS = 288,
    /* With fewer rows each, threads share the columns, though each then narrows all of A. */
    ROWS_PER_THREAD = 24,
};

typedef struct {
    const sl_narrow_kernels *kernels;
    int64_t depth;      /* of every block of K but the last */
    int64_t columns;    /* in whole vectors */
    int64_t a_stride;   /* in words */
    int64_t block_rows; /* at most */
} layout;

static layout layout_of(const sl_gemm_weights *weights) {
    const sl_narrow_kernels *kernels = (const sl_narrow_kernels *)weights->backend;
    const int64_t all = sl_gemm_parts(weights->k, kernels->per_word);
    const int64_t words = sl_gemm_parts(all, sl_gemm_parts(all, SL_NARROW_WORDS));
    const int64_t a_stride = sl_gemm_round_up(words, SL_GEMM_OVERREAD);
    return (layout){kernels, words * kernels->per_word,
                    sl_gemm_round_up(weights->n, kernels->lanes), a_stride,
                    SL_MIN(BLOCK_WORDS / a_stride, BLOCK_ROWS)};
}

static int64_t panel_rows(const layout *l) {
    return SL_PANEL_HEAD + l->depth / l->kernels->per_word;
}

static uint32_t *panel_at(const sl_gemm_weights *weights, const layout *l, int64_t k,
                          int64_t column) {
    return (uint32_t *)weights->buffer->data + (k / l->depth * l->columns + column) * panel_rows(l);
}

sl_code sl_narrow_pack(sl_gemm_weights *weights, sl_matrix from, sl_status *st) {
    const layout l = layout_of(weights);
    const int64_t words = sl_gemm_parts(weights->k, l.depth) * l.columns * panel_rows(&l);
    const size_t dense_bytes = (size_t)(l.depth * l.kernels->panel_width) * sizeof(float);
    weights->buffer = sl_buffer_create((size_t)words * sizeof(uint32_t));
    float *dense = weights->buffer ? sl_alloc(dense_bytes) : NULL;
    if (!dense) return sl_no_memory(st);
    for (int64_t k = 0; k < weights->k; k += l.depth) {
        for (int64_t column = 0; column < weights->n; column += l.kernels->panel_width) {
            const int64_t depth = SL_MIN(l.depth, weights->k - k);
            const int stride = (int)SL_MIN(l.kernels->panel_width, l.columns - column);
            const int64_t width = SL_MIN(stride, weights->n - column);
            if (depth < l.depth || width < stride) memset(dense, 0, dense_bytes);
            weights->kernels->pack(dense, stride, sl_matrix_from(from, k, column), depth, width);
            l.kernels->narrow_panel(panel_at(weights, &l, k, column), dense, depth, stride);
        }
    }
    sl_free(dense);
    return SL_OK;
}

/* A thread's scratch holds the rows' scales and then their words. */
static size_t scales_bytes(const layout *l, int64_t m) {
    return (size_t)sl_gemm_round_up(SL_MIN(m, l->block_rows) * (int64_t)sizeof(sl_row_scale),
                                    SL_ALIGNMENT);
}

static size_t thread_bytes(const layout *l, int64_t m) {
    return scales_bytes(l, m) + (size_t)(SL_MIN(m, l->block_rows) * l->a_stride) * sizeof(uint32_t);
}

size_t sl_narrow_scratch_bytes(const sl_gemm_weights *weights, int64_t m, int threads) {
    const layout l = layout_of(weights);
    return thread_bytes(&l, m) * (size_t)threads;
}

typedef struct {
    const sl_gemm_weights *weights;
    const sl_gemm_rows *rows;
    layout l;
    int64_t panels, row_parts, column_parts;
} job;

/* One thread's rectangle of C. */
typedef struct {
    sl_narrow_rows a;
    int64_t row, column, column_end;
} piece;

static void multiply_block(const job *j, const piece *p, int64_t k) {
    const sl_gemm_rows *rows = j->rows;
    const int64_t width = j->l.kernels->panel_width;
    sl_narrow_block block = {.a = &p->a,
                             .c_stride = rows->c_stride,
                             .resume = k > 0,
                             .last = k + p->a.depth == j->weights->k,
                             .floats = j->weights->kernels};
    for (int64_t column = p->column; column < p->column_end; column += width) {
        block.panel = panel_at(j->weights, &j->l, k, column);
        block.width = (int)SL_MIN(width, p->column_end - column);
        block.c = rows->c + p->row * rows->c_stride + column;
        block.epilogue = sl_epilogue_from(rows->epilogue, p->row, column);
        /* After the last panel comes the first again, of the next block of K or of rows. */
        const bool wraps = column + width >= p->column_end;
        const int64_t next = wraps ? p->column : column + width;
        const int64_t next_k = !wraps ? k : block.last ? 0 : k + j->l.depth;
        block.ahead = panel_at(j->weights, &j->l, next_k, next);
        block.ahead_bytes =
            SL_MIN(width, j->l.columns - next) * panel_rows(&j->l) * (int64_t)sizeof(uint32_t);
        j->l.kernels->multiply(&block);
    }
}

static void run_pieces(void *context, int64_t first, int64_t end, int thread) {
    const job *j = context;
    const sl_gemm_rows *rows = j->rows;
    const int64_t width = j->l.kernels->panel_width;
    char *scratch = (char *)rows->scratch + (size_t)thread * thread_bytes(&j->l, rows->m);
    piece p = {.a = {.words = (uint32_t *)(scratch + scales_bytes(&j->l, rows->m)),
                     .stride = j->l.a_stride,
                     .scales = (sl_row_scale *)scratch}};
    for (int64_t item = first; item < end; item++) {
        const int64_t across = item % j->column_parts, down = item / j->column_parts;
        p.row = sl_gemm_part_start(rows->m, j->row_parts, down);
        p.a.count = sl_gemm_part_start(rows->m, j->row_parts, down + 1) - p.row;
        p.column = sl_gemm_part_start(j->panels, j->column_parts, across) * width;
        p.column_end = sl_gemm_part_start(j->panels, j->column_parts, across + 1) * width;
        p.column_end = SL_MIN(p.column_end, j->weights->n);
        for (int64_t k = 0; k < j->weights->k; k += j->l.depth) {
            p.a.depth = SL_MIN(j->l.depth, j->weights->k - k);
            j->l.kernels->narrow_rows(&p.a, rows->a + p.row * rows->a_stride + k, rows->a_stride);
            multiply_block(j, &p, k);
        }
    }
}

sl_code sl_narrow_apply(const sl_gemm_weights *weights, const sl_gemm_rows *rows, sl_status *st) {
    (void)st;
    if (rows->m == 0) return SL_OK;
    job j = {weights, rows, layout_of(weights)};
    const sl_narrow_kernels *kernels = j.l.kernels;
    const int64_t team = rows->threads, blocks = sl_gemm_parts(rows->m, j.l.block_rows);
    j.panels = sl_gemm_parts(weights->n, kernels->panel_width);
    j.column_parts = rows->m >= team * ROWS_PER_THREAD ? 1 : SL_MIN(team, j.panels);
    j.row_parts = SL_MIN(sl_gemm_round_up(blocks, team / j.column_parts), rows->m);
    const sl_gemm_product in_words = {.kernels = weights->kernels,
                                      .m = rows->m,
                                      .k = weights->k / kernels->per_word,
                                      .n = weights->n};
    const int64_t parts = j.row_parts * j.column_parts;
    sl_parallel(rows->threads, parts, sl_gemm_guess_ns(&in_words) / (double)parts, run_pieces, &j);
    return SL_OK;
}

#if SL_HAVE_X86_KERNELS
extern const sl_narrow_kernels sl_narrow_avx512bf16, sl_narrow_avx512vnni, sl_narrow_avxvnni;
#endif

const sl_variant sl_narrow_bf16_variants[] = {
#if SL_HAVE_X86_KERNELS
    {"avx512bf16", SL_CPU_AVX512_BF16, &sl_narrow_avx512bf16},
#endif
    {"c", 0, &sl_narrow_bf16_c},
    {0},
};

const sl_variant sl_narrow_int8_variants[] = {
#if SL_HAVE_X86_KERNELS
    {"avx512vnni", SL_CPU_AVX512_VNNI, &sl_narrow_avx512vnni},
    {"avxvnni", SL_CPU_AVX_VNNI, &sl_narrow_avxvnni},
#endif
    {"c", 0, &sl_narrow_int8_c},
    {0},
};

const sl_gemm_backend *sl_narrow_best(const sl_variant variants[]) {
    const sl_narrow_kernels *best = sl_variant_best(variants);
    return best->lanes > 1 ? &best->backend : NULL;
}
