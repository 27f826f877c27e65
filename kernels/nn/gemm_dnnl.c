/* Products by oneDNN. Its fast primitives are made for a fixed number of rows, so each replica
 * keeps those it has used lately. The epilogue is ours, which lets all layers of one shape share
 * them. */
#include <string.h>

#include "engine/alloc.h"
#include "engine/parallel.h"
#include "kernels/nn/gemm_kernels.h"
#include "kernels/nn/onednn.h"

/* Rows are taken in a multiple of ROW_UNIT up to MAX_ROWS, and then the rest. That leaves 39
 * primitives to a shape and team, whatever sizes the batches have. */
enum { ROW_UNIT = 32, MAX_ROWS = 256, CACHE_SIZE = 384 };
/* A thread's dense copies of run-time operands are kept, so they must be small. */
enum { MOST_COPIED_FLOATS = 1 << 20 };

typedef struct {
    int64_t m, k, n, threads;
    int64_t strides[5]; /* of A, B and C; zeros with packed weights */
} key;

typedef struct {
    key key;
    sl_dnnl_matmul *matmul;
    uint64_t last_use;
} entry;

typedef struct cache {
    entry entries[CACHE_SIZE];
    uint64_t uses;
    sl_buffer *scratch, *dense_a, *dense_b, *dense_c;
    struct cache *next; /* for the team's next thread */
} cache;

void sl_gemm_cache_destroy(void *pointer) {
    for (cache *c = pointer, *next; c; c = next) {
        next = c->next;
        for (int i = 0; i < CACHE_SIZE; i++) sl_dnnl_matmul_destroy(c->entries[i].matmul);
        sl_buffer_release(c->scratch);
        sl_buffer_release(c->dense_a);
        sl_buffer_release(c->dense_b);
        sl_buffer_release(c->dense_c);
        sl_free(c);
    }
}

/* Gives each of `threads` a cache. */
static sl_code provide_caches(void **first, int threads, sl_status *st) {
    if (!*first) *first = sl_calloc(1, sizeof(cache));
    cache *c = *first;
    for (int thread = 1; c && thread < threads; thread++, c = c->next)
        if (!c->next) c->next = sl_calloc(1, sizeof(cache));
    return c ? SL_OK : sl_no_memory(st);
}

/* `strided` is NULL for packed weights. */
static sl_code find_matmul(cache *c, key wanted, const sl_gemm_product *strided,
                           sl_dnnl_matmul **out_matmul, sl_status *st) {
    entry *chosen = c->entries;
    bool found = false;
    for (entry *e = c->entries; !found && e < c->entries + CACHE_SIZE; e++) {
        found = memcmp(&e->key, &wanted, sizeof wanted) == 0;
        if (found || e->last_use < chosen->last_use) chosen = e;
    }
    if (!found) {
        sl_dnnl_matmul *made;
        SL_TRY(strided ? sl_dnnl_strided_create(strided, &made, st)
                       : sl_dnnl_matmul_create(wanted.m, wanted.k, wanted.n, (int)wanted.threads,
                                               &made, st));
        sl_dnnl_matmul_destroy(chosen->matmul);
        *chosen = (entry){.key = wanted, .matmul = made};
    }
    chosen->last_use = ++c->uses;
    *out_matmul = chosen->matmul;
    return SL_OK;
}

/* Memory of at least that size, with no particular contents; or NULL. */
static void *reserve(sl_buffer **buffer, size_t bytes) {
    if (!*buffer || (*buffer)->bytes < bytes) {
        sl_buffer_release(*buffer);
        *buffer = sl_buffer_create(bytes);
    }
    return *buffer ? (*buffer)->data : NULL;
}

static float *dense_copy(const sl_gemm_kernels *kernels, sl_buffer **buffer, sl_matrix from,
                         int64_t rows, int64_t columns) {
    float *to = reserve(buffer, (size_t)(rows * columns) * sizeof(float));
    if (to) kernels->pack(to, columns, from, rows, columns);
    return to;
}

/* oneDNN has only slow kernels for packed weights and rows with gaps, so those are copied. */
static sl_code multiply(const sl_gemm_weights *w, const sl_gemm_rows *rows, sl_status *st) {
    cache *kept = *rows->cache;
    sl_dnnl_matmul *matmul;
    SL_TRY(find_matmul(kept, (key){rows->m, w->k, w->n, rows->threads}, NULL, &matmul, st));
    void *scratch = reserve(&kept->scratch, sl_dnnl_matmul_scratch_bytes(matmul));
    const float *a = rows->a;
    float *c = rows->c;
    if (rows->a_stride != w->k)
        a = dense_copy(w->kernels, &kept->dense_a, (sl_matrix){a, rows->a_stride, 1}, rows->m,
                       w->k);
    if (rows->c_stride != w->n) c = reserve(&kept->dense_c, (size_t)(rows->m * w->n) * sizeof *c);
    if (!scratch || !a || !c) return sl_no_memory(st);
    SL_TRY(sl_dnnl_matmul_run(matmul, a, w->buffer->data, c, scratch, st));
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
    SL_TRY(provide_caches(rows->cache, 1, st));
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
typedef sl_code multiplier(sl_gemm_product *part, cache *kept, sl_status *st);

static sl_code by_sgemm(sl_gemm_product *part, cache *kept, sl_status *st) {
    (void)kept;
    return sl_dnnl_sgemm(part, st);
}

static sl_code by_primitive(sl_gemm_product *p, cache *kept, sl_status *st) {
    key wanted = {
        p->m,
        p->k,
        p->n,
        1,
        {p->a.row_stride, p->a.column_stride, p->b.row_stride, p->b.column_stride, p->c_stride}};
    sl_dnnl_matmul *matmul;
    SL_TRY(find_matmul(kept, wanted, p, &matmul, st));
    if (!matmul) return sl_dnnl_sgemm(p, st);
    void *scratch = reserve(&kept->scratch, sl_dnnl_matmul_scratch_bytes(matmul));
    if (!scratch) return sl_no_memory(st);
    return sl_dnnl_matmul_run(matmul, p->a.data, p->b.data, p->c, scratch, st);
}

static bool make_dense(const sl_gemm_kernels *kernels, sl_buffer **buffer, sl_matrix *matrix,
                       int64_t rows, int64_t columns) {
    if (!sl_matrix_is_dense(*matrix, columns))
        *matrix = (sl_matrix){dense_copy(kernels, buffer, *matrix, rows, columns), columns, 1};
    return matrix->data != NULL;
}

static sl_code by_copying(sl_gemm_product *p, cache *kept, sl_status *st) {
    if (!make_dense(p->kernels, &kept->dense_a, &p->a, p->m, p->k) ||
        !make_dense(p->kernels, &kept->dense_b, &p->b, p->k, p->n))
        return sl_no_memory(st);
    return by_primitive(p, kept, st);
}

typedef struct {
    const sl_gemm_product *product;
    multiplier *multiply;
    int64_t parts; /* that each product's longer side is cut into */
    atomic_bool failed;
    sl_status *st; /* filled by the first thread that fails */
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

static void run_parts(void *context, int64_t first, int64_t end, int thread) {
    shared_product *shared = context;
    cache *kept = *shared->product->cache;
    while (thread-- > 0) kept = kept->next;
    for (int64_t item = first; item < end; item++) {
        sl_gemm_product p = part_of(shared, item);
        sl_status st;
        if (shared->multiply(&p, kept, &st) != SL_OK) {
            if (!atomic_exchange(&shared->failed, true)) *shared->st = st;
            return;
        }
        if (!sl_epilogue_is_idle(&p.epilogue))
            p.kernels->finish(p.c, p.c_stride, p.m, p.n, &p.epilogue);
    }
}

/* The team is ours: oneDNN would start a smaller one where it sees fit, and libgomp would then end
 * the pinned threads that it leaves out. */
static sl_code share(const sl_gemm_product *p, multiplier *how, sl_status *st) {
    SL_TRY(provide_caches(p->cache, p->threads, st));
    int64_t count = sl_gemm_batch_count(&p->batch);
    int64_t parts = SL_MIN(sl_gemm_threads_each(count, p->threads), SL_MAX(p->m, p->n));
    shared_product shared = {.product = p, .multiply = how, .parts = parts, .st = st};
    sl_parallel(p->threads, count * parts, sl_gemm_guess_ns(p) / (double)parts, run_parts, &shared);
    return shared.failed ? st->code : SL_OK;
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
