/* Our own products: the loops over blocks that fit the caches, and their division over a team.
 *
 * Packed weights are panels of panel_width columns, one after another, each of them row-major. The
 * last panel is as narrow as what is left. A run-time B is packed a block at a time instead. */
#include <string.h>

#include "engine/alloc.h"
#include "engine/parallel.h"
#include "kernels/nn/gemm_kernels.h"

enum {
    /* Below this many rows for each thread, reading all of B costs a thread more than reading all
     * of A, so threads share the columns instead. */
    ROWS_PER_THREAD = 96,
    /* So few rows of A do not repay packing a run-time B. With weights, their short tiles and the
     * prefetches would use up the L2 cache's bandwidth, so blocks shrink to L1_FLOATS. */
    FEW_ROWS = 24,
    L1_FLOATS = 6144,
    /* So few rows of B stay in the L1 cache however they lie. */
    SHALLOW = 32,
    /* The operands of a batch's next product are fetched early if they are no larger than this,
     * and the batch's are larger than an L2 cache. */
    FETCHED_FLOATS = 32768,
    L2_FLOATS = 262144,
    TILE_ROWS = 8, /* the most */
};

typedef struct {
    const sl_gemm_product *product;
    bool fetches, streams;
    bool packed; /* product->b.data holds packed weights */
    /* Whole rows of A fit the L2 cache, so each panel is finished before the next, which reads the
     * weights in one stream. Otherwise each block of A meets all panels first. */
    bool down_first;
    int64_t depth; /* of a block */
    int64_t panels, row_parts, column_parts;
} job;

/* One thread's rectangle of one product. */
typedef struct {
    sl_matrix a, b;
    float *c, *scratch;
    sl_epilogue epilogue;
    sl_gemm_upcoming *upcoming;
    int64_t row, rows, column, column_end;
} piece;

/* Scratch holds a block of B and then one of A, whose rows are a whole number of vectors. */
static int64_t b_floats(const sl_gemm_kernels *kernels, int64_t k) {
    return SL_MIN(k, kernels->block_depth) * kernels->panel_width;
}

static int64_t thread_floats(const sl_gemm_kernels *kernels, int64_t m, int64_t k) {
    int64_t a_stride = sl_gemm_round_up(SL_MIN(k, kernels->block_depth), SL_GEMM_OVERREAD);
    return b_floats(kernels, k) + SL_MIN(m, kernels->block_rows) * a_stride;
}

size_t sl_gemm_scratch_bytes(const sl_gemm_kernels *kernels, int64_t m, int64_t k, int threads) {
    return (size_t)(thread_floats(kernels, m, k) * threads) * sizeof(float);
}

static int panel_width(const sl_gemm_kernels *kernels, int64_t n, int64_t column) {
    return (int)SL_MIN(n - column, kernels->panel_width);
}

static void place_a(const job *j, const piece *p, int64_t k, sl_gemm_block *block) {
    sl_matrix a = sl_matrix_from(p->a, p->row, k);
    block->a = a.data;
    block->a_stride = a.row_stride;
    if (a.column_stride == 1) return;
    const sl_gemm_kernels *kernels = j->product->kernels;
    float *copy = p->scratch + b_floats(kernels, j->product->k);
    block->a = copy;
    block->a_stride = sl_gemm_round_up(block->depth, SL_GEMM_OVERREAD);
    kernels->pack(copy, block->a_stride, a, block->rows, block->depth);
}

static void place_loose_b(const job *j, const piece *p, int64_t k, int64_t column,
                          sl_gemm_block *block) {
    const sl_gemm_kernels *kernels = j->product->kernels;
    sl_matrix b = sl_matrix_from(p->b, k, column);
    int64_t padded = sl_gemm_round_up(block->width, kernels->lanes);
    bool in_place = b.column_stride == 1 && padded == block->width &&
                    (block->rows <= FEW_ROWS || block->depth <= SHALLOW || b.row_stride == padded);
    block->b = in_place ? b.data : p->scratch;
    block->b_stride = in_place ? b.row_stride : padded;
    if (!in_place) kernels->pack(p->scratch, padded, b, block->depth, block->width);
}

/* The corner of a block of B. */
typedef struct {
    int64_t k, column;
} corner;

/* Moves on to the next block of a piece; false after the last. */
static bool advance(const job *j, const piece *p, corner *at) {
    const int64_t width = j->product->kernels->panel_width;
    bool more_below = at->k + j->depth < j->product->k;
    bool more_beside = at->column + width < p->column_end;
    if (more_below && (j->down_first || !more_beside))
        *at = (corner){at->k + j->depth, j->down_first ? at->column : p->column};
    else if (more_beside)
        *at = (corner){j->down_first ? 0 : at->k, at->column + width};
    return more_below || more_beside;
}

/* Weights come from memory, so each block fetches the next, if there is one. */
static void place_packed_b(const job *j, corner at, const corner *next, sl_gemm_block *block) {
    const sl_gemm_product *product = j->product;
    block->b = product->b.data + at.column * product->k + at.k * block->width;
    block->b_stride = block->width;
    block->ahead_count = 0;
    if (!next) return;
    int width = panel_width(product->kernels, product->n, next->column);
    block->ahead = product->b.data + next->column * product->k + next->k * width;
    block->ahead_count = SL_MIN(j->depth, product->k - next->k) * width;
}

/* It does one block even where there is nothing to sum, for the epilogue. */
static void run_piece(const job *j, const piece *p) {
    const sl_gemm_product *product = j->product;
    sl_gemm_block block = {.rows = p->rows,
                           .c_stride = product->c_stride,
                           .upcoming = p->upcoming,
                           .stream = j->streams};
    const bool idle = sl_epilogue_is_idle(&p->epilogue);
    corner next = {0, p->column};
    for (bool more = true; more;) {
        corner at = next;
        more = advance(j, p, &next);
        sl_epilogue epilogue = sl_epilogue_from(p->epilogue, p->row, at.column);
        block.depth = SL_MIN(j->depth, product->k - at.k);
        block.width = panel_width(product->kernels, product->n, at.column);
        block.c = p->c + p->row * product->c_stride + at.column;
        block.resume = at.k > 0;
        block.epilogue = at.k + block.depth == product->k && !idle ? &epilogue : NULL;
        if (j->down_first || at.column == p->column) place_a(j, p, at.k, &block);
        if (j->packed)
            place_packed_b(j, at, more ? &next : NULL, &block);
        else
            place_loose_b(j, p, at.k, at.column, &block);
        product->kernels->multiply(&block);
    }
}

static sl_gemm_runs runs_of(sl_matrix matrix, int64_t rows, int64_t columns) {
    if (matrix.column_stride == 1)
        return (sl_gemm_runs){matrix.data, rows, columns, matrix.row_stride};
    return (sl_gemm_runs){matrix.data, matrix.row_stride == 1 ? columns : 0, rows,
                          matrix.column_stride};
}

/* Small matrices cut out of a large tensor are short runs far apart, which the CPU's own
 * prefetcher does not follow. */
static sl_gemm_upcoming upcoming_product(const job *j, int64_t index) {
    const sl_gemm_product *p = j->product;
    int64_t a_offset, b_offset;
    sl_gemm_batch_offsets(&p->batch, index, &a_offset, &b_offset);
    sl_gemm_upcoming next = {{runs_of(p->a, p->m, p->k), runs_of(p->b, p->k, p->n)}};
    next.operands[0].data += a_offset;
    next.operands[1].data += b_offset;
    const int64_t tiles = sl_gemm_parts(p->m, TILE_ROWS) * j->panels;
    for (int i = 0; i < 2; i++) next.pace[i] = sl_gemm_parts(next.operands[i].count, tiles);
    return next;
}

static void run_pieces(void *context, int64_t first, int64_t end, int thread) {
    const job *j = context;
    const sl_gemm_product *product = j->product;
    const int64_t width = product->kernels->panel_width;
    for (int64_t item = first; item < end; item++) {
        int64_t across = item % j->column_parts, down = item / j->column_parts % j->row_parts;
        int64_t index = item / j->column_parts / j->row_parts, a_offset, b_offset;
        sl_gemm_batch_offsets(&product->batch, index, &a_offset, &b_offset);
        piece p = {.a = product->a, .b = product->b, .scratch = product->scratch};
        p.a.data += a_offset;
        p.b.data += b_offset;
        p.c = product->c + index * product->m * product->c_stride;
        p.epilogue = sl_epilogue_from(product->epilogue, index * product->m, 0);
        sl_gemm_upcoming upcoming;
        if (j->fetches && item + 1 < end) {
            upcoming = upcoming_product(j, index + 1);
            p.upcoming = &upcoming;
        }
        if (p.scratch)
            p.scratch += thread * thread_floats(product->kernels, product->m, product->k);
        p.row = sl_gemm_part_start(product->m, j->row_parts, down);
        p.rows = sl_gemm_part_start(product->m, j->row_parts, down + 1) - p.row;
        p.column = sl_gemm_part_start(j->panels, j->column_parts, across) * width;
        p.column_end = sl_gemm_part_start(j->panels, j->column_parts, across + 1) * width;
        p.column_end = SL_MIN(p.column_end, product->n);
        run_piece(j, &p);
    }
    if (j->streams) sl_gemm_end_stream();
}

/* Cuts each product into rectangles that `team` threads can share evenly. They are few and wide,
 * since prefetching cannot look past the end of one. */
static void divide(job *j, int64_t team) {
    const sl_gemm_product *product = j->product;
    j->panels = sl_gemm_parts(product->n, product->kernels->panel_width);
    j->column_parts = product->m >= team * ROWS_PER_THREAD ? 1 : SL_MIN(team, j->panels);
    int64_t blocks = sl_gemm_parts(product->m, product->kernels->block_rows);
    j->row_parts = SL_MIN(sl_gemm_round_up(blocks, team / j->column_parts), product->m);
}

static void choose_blocks(job *j) {
    const sl_gemm_product *product = j->product;
    const sl_gemm_kernels *kernels = product->kernels;
    int64_t rows = sl_gemm_parts(product->m, j->row_parts), deepest = kernels->block_depth;
    if (j->packed && rows <= FEW_ROWS) deepest = SL_MIN(deepest, L1_FLOATS / kernels->panel_width);
    if (product->k) j->depth = sl_gemm_parts(product->k, sl_gemm_parts(product->k, deepest));
    j->down_first =
        j->packed && rows * product->k <= (int64_t)kernels->block_rows * kernels->block_depth;
}

/* Only results that are written once, in whole cache lines, can go past the caches. */
static bool can_stream(const job *j) {
    const sl_gemm_product *p = j->product;
    const int64_t line = SL_ALIGNMENT / sizeof(float);
    return p->stream && j->depth == p->k && !p->epilogue.activation && p->n % line == 0 &&
           p->c_stride % line == 0 && (uintptr_t)p->c % SL_ALIGNMENT == 0;
}

static void run_job(job *j) {
    const sl_gemm_product *product = j->product;
    int64_t count = sl_gemm_batch_count(&product->batch);
    if (count == 0 || product->m == 0 || product->n == 0) return;
    divide(j, sl_gemm_threads_each(count, product->threads));
    choose_blocks(j);
    int64_t parts = j->row_parts * j->column_parts;
    const int64_t operands = (product->m + product->n) * product->k;
    j->fetches = parts == 1 && operands <= FETCHED_FLOATS &&
                 (product->stream || count * operands > L2_FLOATS);
    j->streams = can_stream(j);
    sl_parallel(product->threads, count * parts, sl_gemm_guess_ns(product) / (double)parts,
                run_pieces, j);
}

static sl_code pack(sl_gemm_weights *weights, sl_matrix from, sl_status *st) {
    const sl_gemm_kernels *kernels = weights->kernels;
    const int64_t k = weights->k, n = weights->n;
    weights->buffer = sl_buffer_create((size_t)(k * n + SL_GEMM_OVERREAD) * sizeof(float));
    if (!weights->buffer) return sl_no_memory(st);
    float *to = weights->buffer->data;
    for (int64_t column = 0; k && column < n; column += kernels->panel_width) {
        int width = panel_width(kernels, n, column);
        kernels->pack(to + column * k, width, sl_matrix_from(from, 0, column), k, width);
    }
    memset(to + k * n, 0, SL_GEMM_OVERREAD * sizeof(float));
    return SL_OK;
}

static sl_code apply(const sl_gemm_weights *weights, const sl_gemm_rows *rows, sl_status *st) {
    (void)st;
    sl_gemm_product product = {
        .kernels = weights->kernels,
        .m = rows->m,
        .k = weights->k,
        .n = weights->n,
        .a = {rows->a, rows->a_stride, 1},
        .b = {weights->buffer->data},
        .c = rows->c,
        .c_stride = rows->c_stride,
        .epilogue = rows->epilogue,
        .threads = rows->threads,
    };
    run_job(&(job){.product = &product, .packed = true});
    return SL_OK;
}

const sl_gemm_backend sl_gemm_backend_own = {.name = "own", .pack = pack, .apply = apply};

static bool accepts(const sl_gemm_product *product) {
    (void)product;
    return true;
}

static sl_code run(const sl_gemm_product *product, sl_status *st) {
    (void)st;
    run_job(&(job){.product = product});
    return SL_OK;
}

const sl_gemm_way sl_gemm_way_own = {.name = "own", .accepts = accepts, .run = run};
