#include "kernels/nn/onednn.h"

#include <dnnl.h>
#include <dnnl_debug.h>
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "engine/alloc.h"

#define TRY(call)                                                                                  \
    do {                                                                                           \
        dnnl_status_t status_ = (call);                                                            \
        if (status_ != dnnl_success) return status_;                                               \
    } while (0)

/* Version 2 describes memory with a struct and version 3 with a handle. A `layout` is whichever it
 * is, and a `layout_view` is how functions take it. */
#if DNNL_VERSION_MAJOR >= 3

typedef dnnl_memory_desc_t layout;
typedef const_dnnl_memory_desc_t layout_view;
#define layout_init_tag dnnl_memory_desc_create_with_tag
#define layout_init_strides dnnl_memory_desc_create_with_strides

static layout_view view(const layout *described) { return *described; }
static void layout_deinit(layout *described) { dnnl_memory_desc_destroy(*described); }

static dnnl_status_t describe(dnnl_primitive_desc_t *out, dnnl_engine_t on, layout_view a,
                              layout_view b, layout_view c, const_dnnl_primitive_attr_t attr) {
    return dnnl_matmul_primitive_desc_create(out, on, a, b, NULL, c, attr);
}

#else

typedef dnnl_memory_desc_t layout;
typedef const dnnl_memory_desc_t *layout_view;
#define layout_init_tag dnnl_memory_desc_init_by_tag
#define layout_init_strides dnnl_memory_desc_init_by_strides

static layout_view view(const layout *described) { return described; }
static void layout_deinit(layout *described) { (void)described; }

static dnnl_status_t describe(dnnl_primitive_desc_t *out, dnnl_engine_t on, layout_view a,
                              layout_view b, layout_view c, const_dnnl_primitive_attr_t attr) {
    dnnl_matmul_desc_t matmul;
    TRY(dnnl_matmul_desc_init(&matmul, a, b, NULL, c));
    return dnnl_primitive_desc_create(out, &matmul, attr, on, NULL);
}

#endif

enum { MAX_ARGUMENTS = 4, USUAL_ROWS = 128 };

/* A primitive with all that running it takes. */
typedef struct {
    dnnl_primitive_desc_t description;
    dnnl_primitive_t primitive;
    dnnl_stream_t stream;
    dnnl_exec_arg_t arguments[MAX_ARGUMENTS];
    int count;
} runner;

struct sl_dnnl_matmul {
    runner runner;
    int threads;
};

static const int matmul_arguments[] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST,
                                       DNNL_ARG_SCRATCHPAD};

static dnnl_engine_t engine; /* lives as long as the process */
static dnnl_status_t engine_status;

static void create_engine(void) {
    /* Its own cache would keep a thousand primitives alive after ours has let them go. */
    dnnl_set_primitive_cache_capacity(0);
    /* Otherwise each thread that compiles a kernel tries to load VTune's library. */
    dnnl_set_jit_profiling_flags(DNNL_JIT_PROFILE_NONE);
    engine_status = dnnl_engine_create(&engine, dnnl_cpu, 0);
}

static dnnl_status_t start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_engine);
    return engine_status;
}

/* oneDNN sizes its team by the calling thread's OpenMP setting. Returns the one to put back. */
static int set_team(int threads) {
    int before = omp_get_max_threads();
    omp_set_num_threads(SL_MIN(threads, omp_get_thread_limit()));
    return before;
}

static sl_code report(dnnl_status_t status, const char *doing, sl_status *st) {
    if (status == dnnl_success) return SL_OK;
    if (status == dnnl_out_of_memory) return sl_no_memory(st);
    return sl_fail(st, SL_INTERNAL, "oneDNN could not %s: %s", doing, dnnl_status2str(status));
}

sl_text sl_dnnl_version(void) {
    const dnnl_version_t *version = dnnl_version();
    sl_text text;
    snprintf(text.text, sizeof text.text, "%d.%d.%d", version->major, version->minor,
             version->patch);
    return text;
}

static dnnl_status_t layout_init(layout *out, int64_t rows, int64_t columns,
                                 dnnl_format_tag_t tag) {
    return layout_init_tag(out, 2, (dnnl_dims_t){rows, columns}, dnnl_f32, tag);
}

static layout_view layout_of(const_dnnl_primitive_desc_t description, int argument) {
    return dnnl_primitive_desc_query_md(description, dnnl_query_exec_arg_md, argument);
}

static dnnl_status_t runner_init(runner *r, const int arguments[], int count) {
    TRY(dnnl_primitive_create(&r->primitive, r->description));
    TRY(dnnl_stream_create(&r->stream, engine, dnnl_stream_default_flags));
    for (; r->count < count; r->count++) {
        dnnl_exec_arg_t *argument = &r->arguments[r->count];
        argument->arg = arguments[r->count];
        TRY(dnnl_memory_create(&argument->memory, layout_of(r->description, argument->arg), engine,
                               DNNL_MEMORY_NONE));
    }
    return dnnl_success;
}

static void runner_deinit(runner *r) {
    for (int i = 0; i < r->count; i++) dnnl_memory_destroy(r->arguments[i].memory);
    if (r->stream) dnnl_stream_destroy(r->stream);
    if (r->primitive) dnnl_primitive_destroy(r->primitive);
    if (r->description) dnnl_primitive_desc_destroy(r->description);
}

static dnnl_status_t runner_run(runner *r, const void *const data[], int count) {
    for (int i = 0; i < count; i++)
        TRY(dnnl_memory_set_data_handle(r->arguments[i].memory, (void *)data[i]));
    TRY(dnnl_primitive_execute(r->primitive, r->stream, count, r->arguments));
    return dnnl_stream_wait(r->stream);
}

static dnnl_status_t describe_product(dnnl_primitive_desc_t *out, layout_view a, layout_view b,
                                      layout_view c) {
    dnnl_primitive_attr_t attr;
    TRY(start());
    TRY(dnnl_primitive_attr_create(&attr));
    dnnl_status_t status = dnnl_primitive_attr_set_scratchpad_mode(attr, dnnl_scratchpad_mode_user);
    if (!status) status = describe(out, engine, a, b, c, attr);
    dnnl_primitive_attr_destroy(attr);
    return status;
}

/* NULL for `weights` leaves their layout to oneDNN. */
static dnnl_status_t describe_matmul(dnnl_primitive_desc_t *out, int64_t m, int64_t k, int64_t n,
                                     layout_view weights) {
    layout a = {0}, any = {0}, c = {0};
    dnnl_status_t status = layout_init(&a, m, k, dnnl_ab);
    if (!status) status = layout_init(&any, k, n, dnnl_format_tag_any);
    if (!status) status = layout_init(&c, m, n, dnnl_ab);
    if (!status) status = describe_product(out, view(&a), weights ? weights : view(&any), view(&c));
    layout_deinit(&a);
    layout_deinit(&any);
    layout_deinit(&c);
    return status;
}

/* The layout that oneDNN prefers may depend on the rows and the team. Weights have the one of this
 * product, and every other product is told to use it. */
static dnnl_status_t describe_usual(dnnl_primitive_desc_t *out, int64_t k, int64_t n) {
    int before = set_team(1);
    dnnl_status_t status = describe_matmul(out, USUAL_ROWS, k, n, NULL);
    set_team(before);
    return status;
}

static dnnl_status_t reorder(layout_view from_layout, const float *from, layout_view to_layout,
                             sl_buffer **out_buffer) {
    sl_buffer *to = sl_buffer_create(dnnl_memory_desc_get_size(to_layout));
    if (!to) return dnnl_out_of_memory;
    runner r = {0};
    dnnl_status_t status = dnnl_reorder_primitive_desc_create(&r.description, from_layout, engine,
                                                              to_layout, engine, NULL);
    if (!status) status = runner_init(&r, (const int[]){DNNL_ARG_FROM, DNNL_ARG_TO}, 2);
    if (!status) status = runner_run(&r, (const void *const[]){from, to->data}, 2);
    runner_deinit(&r);
    if (status)
        sl_buffer_release(to);
    else
        *out_buffer = to;
    return status;
}

sl_code sl_dnnl_pack(sl_matrix from, int64_t k, int64_t n, sl_buffer **out_buffer, sl_status *st) {
    int before = set_team(1);
    dnnl_primitive_desc_t usual = NULL;
    layout plain = {0};
    dnnl_status_t status = describe_usual(&usual, k, n);
    if (!status) status = layout_init(&plain, k, n, from.column_stride == 1 ? dnnl_ab : dnnl_ba);
    if (!status)
        status = reorder(view(&plain), from.data, layout_of(usual, DNNL_ARG_WEIGHTS), out_buffer);
    layout_deinit(&plain);
    if (usual) dnnl_primitive_desc_destroy(usual);
    set_team(before);
    return report(status, "pack weights", st);
}

sl_code sl_dnnl_matmul_create(int64_t m, int64_t k, int64_t n, int threads,
                              sl_dnnl_matmul **out_matmul, sl_status *st) {
    sl_dnnl_matmul *matmul = sl_calloc(1, sizeof *matmul);
    if (!matmul) return sl_no_memory(st);
    matmul->threads = threads;
    runner *r = &matmul->runner;
    int before = set_team(threads);
    dnnl_primitive_desc_t usual = NULL;
    dnnl_status_t status = describe_usual(&usual, k, n);
    if (!status)
        status = describe_matmul(&r->description, m, k, n, layout_of(usual, DNNL_ARG_WEIGHTS));
    if (!status) status = runner_init(r, matmul_arguments, MAX_ARGUMENTS);
    if (usual) dnnl_primitive_desc_destroy(usual);
    set_team(before);
    if (status)
        sl_dnnl_matmul_destroy(matmul);
    else
        *out_matmul = matmul;
    return report(status, "prepare a matrix product", st);
}

static dnnl_status_t layout_init_matrix(layout *out, sl_matrix matrix, int64_t rows,
                                        int64_t columns) {
    return layout_init_strides(out, 2, (dnnl_dims_t){rows, columns}, dnnl_f32,
                               (dnnl_dims_t){matrix.row_stride, matrix.column_stride});
}

static dnnl_status_t describe_strided(dnnl_primitive_desc_t *out, const sl_gemm_product *p) {
    layout a = {0}, b = {0}, c = {0};
    const char *name = NULL;
    dnnl_status_t status = layout_init_matrix(&a, p->a, p->m, p->k);
    if (!status) status = layout_init_matrix(&b, p->b, p->k, p->n);
    if (!status) status = layout_init_matrix(&c, (sl_matrix){p->c, p->c_stride, 1}, p->m, p->n);
    if (!status) status = describe_product(out, view(&a), view(&b), view(&c));
    if (!status)
        status = dnnl_primitive_desc_query(*out, dnnl_query_impl_info_str, 0, (void *)&name);
    layout_deinit(&a);
    layout_deinit(&b);
    layout_deinit(&c);
    return !status && strncmp(name, "ref", 3) == 0 ? dnnl_unimplemented : status;
}

sl_code sl_dnnl_strided_create(const sl_gemm_product *product, sl_dnnl_matmul **out_matmul,
                               sl_status *st) {
    sl_dnnl_matmul *matmul = sl_calloc(1, sizeof *matmul);
    if (!matmul) return sl_no_memory(st);
    matmul->threads = 1;
    int before = set_team(1);
    dnnl_status_t status = describe_strided(&matmul->runner.description, product);
    if (!status) status = runner_init(&matmul->runner, matmul_arguments, MAX_ARGUMENTS);
    set_team(before);
    if (status) sl_dnnl_matmul_destroy(matmul);
    *out_matmul = status ? NULL : matmul;
    return status == dnnl_unimplemented ? SL_OK : report(status, "prepare a matrix product", st);
}

void sl_dnnl_matmul_destroy(sl_dnnl_matmul *matmul) {
    if (matmul) runner_deinit(&matmul->runner);
    sl_free(matmul);
}

size_t sl_dnnl_matmul_scratch_bytes(const sl_dnnl_matmul *matmul) {
    return dnnl_memory_desc_get_size(layout_of(matmul->runner.description, DNNL_ARG_SCRATCHPAD));
}

sl_code sl_dnnl_matmul_run(sl_dnnl_matmul *matmul, const float *a, const void *weights, float *c,
                           void *scratch, sl_status *st) {
    int before = set_team(matmul->threads);
    dnnl_status_t status =
        runner_run(&matmul->runner, (const void *const[]){a, weights, c, scratch}, MAX_ARGUMENTS);
    set_team(before);
    return report(status, "multiply matrices", st);
}

static bool row_major(sl_matrix matrix, int64_t columns) {
    return matrix.column_stride == 1 && matrix.row_stride >= columns;
}

bool sl_dnnl_reads(sl_matrix matrix, int64_t rows, int64_t columns) {
    return row_major(matrix, columns) || (matrix.row_stride == 1 && matrix.column_stride >= rows);
}

sl_code sl_dnnl_sgemm(const sl_gemm_product *p, sl_status *st) {
    bool plain_a = row_major(p->a, p->k), plain_b = row_major(p->b, p->n);
    SL_TRY(report(start(), "start", st));
    int before = set_team(1);
    dnnl_status_t status =
        dnnl_sgemm(plain_a ? 'N' : 'T', plain_b ? 'N' : 'T', p->m, p->n, p->k, 1, p->a.data,
                   plain_a ? p->a.row_stride : p->a.column_stride, p->b.data,
                   plain_b ? p->b.row_stride : p->b.column_stride, 0, p->c, p->c_stride);
    set_team(before);
    return report(status, "multiply matrices", st);
}
