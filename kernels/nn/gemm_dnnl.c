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

typedef struct {
    int64_t m, k, n, threads;
} key;

typedef struct {
    key key;
    sl_dnnl_matmul *matmul;
    uint64_t last_use;
} entry;

typedef struct {
    entry entries[CACHE_SIZE];
    uint64_t uses;
    sl_buffer *scratch, *dense_a, *dense_c;
} cache;

void sl_gemm_cache_destroy(void *pointer) {
    cache *c = pointer;
    if (!c) return;
    for (int i = 0; i < CACHE_SIZE; i++) sl_dnnl_matmul_destroy(c->entries[i].matmul);
    sl_buffer_release(c->scratch);
    sl_buffer_release(c->dense_a);
    sl_buffer_release(c->dense_c);
    sl_free(c);
}

static sl_code find_matmul(cache *c, key wanted, sl_dnnl_matmul **out_matmul, sl_status *st) {
    entry *chosen = c->entries;
    bool found = false;
    for (entry *e = c->entries; !found && e < c->entries + CACHE_SIZE; e++) {
        found = memcmp(&e->key, &wanted, sizeof wanted) == 0;
        if (found || e->last_use < chosen->last_use) chosen = e;
    }
    if (!found) {
        sl_dnnl_matmul *made;
        SL_TRY(sl_dnnl_matmul_create(wanted.m, wanted.k, wanted.n, (int)wanted.threads, &made, st));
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
    SL_TRY(find_matmul(kept, (key){rows->m, w->k, w->n, rows->threads}, &matmul, st));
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
    if (e->alpha == 1 && !e->bias && !activated && !e->residual) return;
    double row_ns = (double)weights->n * (activated ? 0.25 : 0.1);
    sl_parallel(rows->threads, rows->m, row_ns, finish_rows, &(unfinished){weights, rows});
}

static sl_code apply(const sl_gemm_weights *weights, const sl_gemm_rows *rows, sl_status *st) {
    if (!*rows->cache) *rows->cache = sl_calloc(1, sizeof(cache));
    if (!*rows->cache) return sl_no_memory(st);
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

static bool accepts(const sl_gemm_product *p) {
    return p->m && p->k && p->n && sl_dnnl_reads(p->a, p->m, p->k) &&
           sl_dnnl_reads(p->b, p->k, p->n);
}

typedef struct {
    const sl_gemm_product *product;
    int64_t parts; /* that each product's longer side is cut into */
    atomic_bool failed;
    sl_status *st; /* filled by the first thread that fails */
} shared_product;

static sl_gemm_product part_of(const shared_product *shared, int64_t item) {
    sl_gemm_product p = *shared->product;
    int64_t index = item / shared->parts, part = item % shared->parts, a_offset, b_offset;
    sl_gemm_batch_offsets(&p.batch, index, &a_offset, &b_offset);
    p.a.data += a_offset;
    p.b.data += b_offset;
    p.c += index * p.m * p.c_stride;
    int64_t *side = p.m >= p.n ? &p.m : &p.n;
    int64_t start = sl_gemm_part_start(*side, shared->parts, part);
    int64_t row = side == &p.m ? start : 0, column = start - row;
    *side = sl_gemm_part_start(*side, shared->parts, part + 1) - start;
    p.a = sl_matrix_from(p.a, row, 0);
    p.b = sl_matrix_from(p.b, 0, column);
    p.c += row * p.c_stride + column;
    return p;
}

static void run_parts(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    shared_product *shared = context;
    for (int64_t item = first; item < end; item++) {
        sl_gemm_product part = part_of(shared, item);
        sl_status st;
        if (sl_dnnl_sgemm(&part, &st) != SL_OK && !atomic_exchange(&shared->failed, true))
            *shared->st = st;
    }
}

/* The team is ours: sgemm would start a smaller one where it sees fit, and libgomp would then end
 * the pinned threads that it leaves out. */
static sl_code run(const sl_gemm_product *p, sl_status *st) {
    int64_t count = sl_gemm_batch_count(&p->batch);
    int64_t parts = SL_MIN(sl_gemm_threads_each(count, p->threads), SL_MAX(p->m, p->n));
    shared_product shared = {.product = p, .parts = parts, .st = st};
    sl_parallel(p->threads, count * parts, sl_gemm_guess_ns(p) / (double)parts, run_parts, &shared);
    return shared.failed ? st->code : SL_OK;
}

const sl_gemm_way sl_gemm_way_dnnl = {.name = "dnnl", .accepts = accepts, .run = run};
