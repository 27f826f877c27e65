/* Products by oneDNN. The epilogue is ours, which lets all layers of one shape share a primitive.
 */
#include <string.h>

#include "engine/parallel.h"
#include "kernels/nn/gemm_kernels.h"
#include "kernels/nn/primitives.h"

/* Rows are taken in a multiple of ROW_UNIT up to MAX_ROWS, and then the rest. That leaves 39
 * primitives to a shape and team, whatever sizes the batches have. */
enum { ROW_UNIT = 32, MAX_ROWS = 256 };
/* A thread's dense copies of run-time operands are kept, so they must be small. */
enum { MOST_COPIED_FLOATS = 1 << 20 };

static float *dense_copy(const sl_gemm_kernels *kernels, sl_buffer **buffer, sl_matrix from,
                         int64_t rows, int64_t columns) {
    float *to = sl_primitives_reserve(buffer, (size_t)(rows * columns) * sizeof(float));
    if (to) kernels->pack(to, columns, from, rows, columns);
    return to;
}

/* `strided` is a product, or NULL for packed weights. */
static sl_code make_matmul(const sl_primitive_key *key, const void *strided,
                           sl_dnnl_primitive **out_matmul, sl_status *st) {
    if (strided) return sl_dnnl_strided_create(strided, out_matmul, st);
    return sl_dnnl_matmul_create(key->m, key->k, key->n, (int)key->threads, out_matmul, st);
}

/* oneDNN has only slow kernels for packed weights and rows with gaps, so those are copied. */
static sl_code multiply(const sl_gemm_weights *w, const sl_gemm_rows *rows, sl_status *st) {
    sl_primitives *kept = *rows->cache;
    sl_dnnl_primitive *matmul;
    const sl_primitive_key key = {rows->m, w->k, w->n, rows->threads};
    SL_TRY(sl_primitives_find(kept, &key, make_matmul, NULL, &matmul, st));
    const float *a = rows->a;
    float *c = rows->c;
    if (rows->a_stride != w->k)
        a = dense_copy(w->kernels, &kept->dense_a, (sl_matrix){a, rows->a_stride, 1}, rows->m,
                       w->k);
    if (rows->c_stride != w->n)
        c = sl_primitives_reserve(&kept->dense_c, (size_t)(rows->m * w->n) * sizeof *c);
    if (!a || !c) return sl_no_memory(st);
    SL_TRY(sl_primitives_run(kept, matmul, (sl_dnnl_operands){a, w->buffer->data, .y = c}, st));
    for (int64_t i = 0; c != rows->c && i < rows->m; i++)
        memcpy(rows->c + i * rows->c_stride, c + i * w->n, (size_t)w->n * sizeof *c);
    return SL_OK;
}

typedef struct {
    const sl_gemm_weights *weights;
    const sl_gemm_rows *rows;
} unfinished;

static void finish_rows(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const unfinished *u = context;
    sl_epilogue epilogue = sl_epilogue_from(u->rows->epilogue, first, 0);
    u->weights->kernels->finish(u->rows->c + first * u->rows->c_stride, u->rows->c_stride,
                                end - first, u->weights->n, &epilogue);
}

static void finish(const sl_gemm_weights *weights, const sl_gemm_rows *rows) {
    const sl_epilogue *e = &rows->epilogue;
    bool activated = e->activation != SL_ACTIVATION_NONE;
    if (sl_epilogue_is_idle(e)) return;
    double row_ns = (double)weights->n * (activated ? 0.25 : 0.1);
    sl_parallel(rows->threads, rows->m, row_ns, finish_rows, &(unfinished){weights, rows});
}

static sl_code apply(const sl_gemm_weights *weights, const sl_gemm_rows *rows, sl_status *st) {
    SL_TRY(sl_primitives_provide(rows->cache, 1, st));
    sl_gemm_rows some = *rows;
    for (int64_t row = 0; row < rows->m; row += some.m) {
        int64_t left = rows->m - row;
        some.m = left < ROW_UNIT ? left : SL_MIN(left - left % ROW_UNIT, MAX_ROWS);
        some.a = rows->a + row * rows->a_stride;
        some.c = rows->c + row * rows->c_stride;
        some.epilogue = sl_epilogue_from(rows->epilogue, row, 0);
        SL_TRY(multiply(weights, &some, st));
        finish(weights, &some);
    }
    return SL_OK;
}

static sl_code pack(sl_gemm_weights *weights, sl_matrix from, sl_status *st) {
    const int64_t k = weights->k, n = weights->n;
    bool dense = from.column_stride == 1 ? from.row_stride == n
                                         : from.row_stride == 1 && from.column_stride == k;
    sl_buffer *copy = NULL;
    if (!dense) from = (sl_matrix){dense_copy(weights->kernels, &copy, from, k, n), n, 1};
    sl_code code = from.data ? sl_dnnl_pack(from, k, n, &weights->buffer, st) : sl_no_memory(st);
    sl_buffer_release(copy);
    return code;
}

const sl_gemm_backend sl_gemm_backend_dnnl = {.name = "dnnl", .pack = pack, .apply = apply};

/* Run-time matrices */

/* Does one product on the calling thread, without its epilogue. */
typedef sl_code multiplier(sl_gemm_product *part, sl_primitives *kept, sl_status *st);

static sl_code by_sgemm(sl_gemm_product *part, sl_primitives *kept, sl_status *st) {
    (void)kept;
    return sl_dnnl_sgemm(part, st);
}

static sl_code by_primitive(sl_gemm_product *p, sl_primitives *kept, sl_status *st) {
    const sl_primitive_key key = {
        p->m,
        p->k,
        p->n,
        1,
        {p->a.row_stride, p->a.column_stride, p->b.row_stride, p->b.column_stride, p->c_stride}};
    sl_dnnl_primitive *matmul;
    SL_TRY(sl_primitives_find(kept, &key, make_matmul, p, &matmul, st));
    if (!matmul) return sl_dnnl_sgemm(p, st);
    return sl_primitives_run(kept, matmul, (sl_dnnl_operands){p->a.data, p->b.data, .y = p->c}, st);
}

static bool make_dense(const sl_gemm_kernels *kernels, sl_buffer **buffer, sl_matrix *matrix,
                       int64_t rows, int64_t columns) {
    if (!sl_matrix_is_dense(*matrix, columns))
        *matrix = (sl_matrix){dense_copy(kernels, buffer, *matrix, rows, columns), columns, 1};
    return matrix->data != NULL;
}

static sl_code by_copying(sl_gemm_product *p, sl_primitives *kept, sl_status *st) {
    if (!make_dense(p->kernels, &kept->dense_a, &p->a, p->m, p->k) ||
        !make_dense(p->kernels, &kept->dense_b, &p->b, p->k, p->n))
        return sl_no_memory(st);
    return by_primitive(p, kept, st);
}

typedef struct {
    const sl_gemm_product *product;
    multiplier *multiply;
    int64_t parts; /* that each product's longer side is cut into */
} shared_product;

static sl_gemm_product part_of(const shared_product *shared, int64_t item) {
    sl_gemm_product p = sl_gemm_product_from(*shared->product, item / shared->parts);
    int64_t part = item % shared->parts, *side = p.m >= p.n ? &p.m : &p.n;
    int64_t start = sl_gemm_part_start(*side, shared->parts, part);
    int64_t row = side == &p.m ? start : 0, column = start - row;
    *side = sl_gemm_part_start(*side, shared->parts, part + 1) - start;
    p.a = sl_matrix_from(p.a, row, 0);
    p.b = sl_matrix_from(p.b, 0, column);
    p.c += row * p.c_stride + column;
    p.epilogue = sl_epilogue_from(p.epilogue, row, column);
    return p;
}

static sl_code run_part(const void *context, int64_t item, sl_primitives *kept, sl_status *st) {
    const shared_product *shared = context;
    sl_gemm_product p = part_of(shared, item);
    SL_TRY(shared->multiply(&p, kept, st));
    if (!sl_epilogue_is_idle(&p.epilogue))
        p.kernels->finish(p.c, p.c_stride, p.m, p.n, &p.epilogue);
    return SL_OK;
}

static sl_code share(const sl_gemm_product *p, multiplier *how, sl_status *st) {
    int64_t count = sl_gemm_batch_count(&p->batch);
    int64_t parts = SL_MIN(sl_gemm_threads_each(count, p->threads), SL_MAX(p->m, p->n));
    return sl_primitives_share(p->cache, p->threads, count * parts,
                               sl_gemm_guess_ns(p) / (double)parts, run_part,
                               &(shared_product){p, how, parts}, st);
}

static bool is_readable(const sl_gemm_product *p) {
    return p->m && p->k && p->n && sl_dnnl_reads(p->a, p->m, p->k) &&
           sl_dnnl_reads(p->b, p->k, p->n);
}

static bool is_copyable(const sl_gemm_product *p) {
    return p->m && p->k && p->n && (p->m + p->n) * p->k <= MOST_COPIED_FLOATS;
}

static sl_code run_sgemm(const sl_gemm_product *p, sl_status *st) { return share(p, by_sgemm, st); }

static sl_code run_strided(const sl_gemm_product *p, sl_status *st) {
    return share(p, by_primitive, st);
}

static sl_code run_copy(const sl_gemm_product *p, sl_status *st) {
    return share(p, by_copying, st);
}

const sl_gemm_way sl_gemm_way_sgemm = {"sgemm", is_readable, run_sgemm};
const sl_gemm_way sl_gemm_way_strided = {"strided", is_readable, run_strided, .compiles = true};
const sl_gemm_way sl_gemm_way_copy = {"copy", is_copyable, run_copy, .compiles = true};
