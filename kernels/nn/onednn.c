/* oneDNN's engine, and describing and running its primitives. */
#include <dnnl_debug.h>
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "engine/alloc.h"
#include "kernels/nn/onednn_parts.h"

#define TRY(call)                                                                                  \
    do {                                                                                           \
        dnnl_status_t status_ = (call);                                                            \
        if (status_ != dnnl_success) return status_;                                               \
    } while (0)

/* These live as long as the process. */
static dnnl_engine_t engine;
static dnnl_primitive_attr_t our_scratch;
static dnnl_status_t engine_status;

static dnnl_status_t create_engine(void) {
    /* Its own cache would keep a thousand primitives alive after ours has let them go. */
    dnnl_set_primitive_cache_capacity(0);
    /* Otherwise each thread that compiles a kernel tries to load VTune's library. */
    dnnl_set_jit_profiling_flags(DNNL_JIT_PROFILE_NONE);
    TRY(dnnl_engine_create(&engine, dnnl_cpu, 0));
    TRY(dnnl_primitive_attr_create(&our_scratch));
    return dnnl_primitive_attr_set_scratchpad_mode(our_scratch, dnnl_scratchpad_mode_user);
}

static void start(void) { engine_status = create_engine(); }

dnnl_status_t sl_dnnl_start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return engine_status;
}

int sl_dnnl_set_team(int threads) {
    int before = omp_get_max_threads();
    omp_set_num_threads(SL_MIN(threads, omp_get_thread_limit()));
    return before;
}

sl_code sl_dnnl_report(dnnl_status_t status, const char *doing, sl_status *st) {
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

dnnl_status_t sl_dnnl_describe_product(dnnl_primitive_desc_t *out, layout_view a, layout_view b,
                                       layout_view c) {
    TRY(sl_dnnl_start());
#if DNNL_VERSION_MAJOR >= 3
    return dnnl_matmul_primitive_desc_create(out, engine, a, b, NULL, c, our_scratch);
#else
    dnnl_matmul_desc_t matmul;
    TRY(dnnl_matmul_desc_init(&matmul, a, b, NULL, c));
    return dnnl_primitive_desc_create(out, &matmul, our_scratch, engine, NULL);
#endif
}

dnnl_status_t sl_dnnl_describe_conv(dnnl_primitive_desc_t *out, layout_view x, layout_view weights,
                                    layout_view bias, layout_view y, const sl_dnnl_window *w) {
    TRY(sl_dnnl_start());
#if DNNL_VERSION_MAJOR >= 3
    return dnnl_convolution_forward_primitive_desc_create(
        out, engine, dnnl_forward_inference, dnnl_convolution_direct, x, weights, bias, y,
        w->strides, w->gaps, w->before, w->after, our_scratch);
#else
    dnnl_convolution_desc_t conv;
    TRY(dnnl_dilated_convolution_forward_desc_init(&conv, dnnl_forward_inference,
                                                   dnnl_convolution_direct, x, weights, bias, y,
                                                   w->strides, w->gaps, w->before, w->after));
    return dnnl_primitive_desc_create(out, &conv, our_scratch, engine, NULL);
#endif
}

bool sl_dnnl_is_slow(const_dnnl_primitive_desc_t description) {
    const char *name;
    return dnnl_primitive_desc_query(description, dnnl_query_impl_info_str, 0, (void *)&name) ||
           strncmp(name, "ref", 3) == 0;
}

/* A reorder takes the first two. */
static const int argument_names[] = {DNNL_ARG_SRC, DNNL_ARG_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS,
                                     DNNL_ARG_SCRATCHPAD};
enum { ARGUMENTS = SL_COUNT_OF(argument_names) };

/* With all that running it takes. */
struct sl_dnnl_primitive {
    dnnl_primitive_desc_t description;
    dnnl_primitive_t primitive;
    dnnl_stream_t stream;
    dnnl_memory_t memories[ARGUMENTS]; /* NULL for those that it does not take */
    int threads;
};

static dnnl_status_t primitive_init(sl_dnnl_primitive *p) {
    TRY(dnnl_primitive_create(&p->primitive, p->description));
    TRY(dnnl_stream_create(&p->stream, engine, dnnl_stream_default_flags));
    for (int i = 0; i < ARGUMENTS; i++) {
        layout_view laid_out = layout_of(p->description, argument_names[i]);
        if (dnnl_memory_desc_get_size(laid_out))
            TRY(dnnl_memory_create(&p->memories[i], laid_out, engine, DNNL_MEMORY_NONE));
    }
    return dnnl_success;
}

dnnl_status_t sl_dnnl_compile(dnnl_primitive_desc_t description, int threads,
                              sl_dnnl_primitive **out_primitive) {
    sl_dnnl_primitive *p = sl_alloc(sizeof *p);
    if (!p) {
        dnnl_primitive_desc_destroy(description);
        return dnnl_out_of_memory;
    }
    *p = (sl_dnnl_primitive){description, .threads = threads};
    const dnnl_status_t status = primitive_init(p);
    if (status)
        sl_dnnl_destroy(p);
    else
        *out_primitive = p;
    return status;
}

void sl_dnnl_destroy(sl_dnnl_primitive *p) {
    if (!p) return;
    for (int i = 0; i < ARGUMENTS; i++)
        if (p->memories[i]) dnnl_memory_destroy(p->memories[i]);
    if (p->stream) dnnl_stream_destroy(p->stream);
    if (p->primitive) dnnl_primitive_destroy(p->primitive);
    dnnl_primitive_desc_destroy(p->description);
    sl_free(p);
}

size_t sl_dnnl_scratch_bytes(const sl_dnnl_primitive *p) {
    return dnnl_memory_desc_get_size(layout_of(p->description, DNNL_ARG_SCRATCHPAD));
}

static dnnl_status_t execute(sl_dnnl_primitive *p, sl_dnnl_operands o, void *scratch) {
    const void *const data[ARGUMENTS] = {o.x, o.y, o.weights, o.bias, scratch};
    dnnl_exec_arg_t arguments[ARGUMENTS];
    int count = 0;
    for (int i = 0; i < ARGUMENTS; i++) {
        if (!p->memories[i]) continue;
        TRY(dnnl_memory_set_data_handle(p->memories[i], (void *)data[i]));
        arguments[count++] = (dnnl_exec_arg_t){argument_names[i], p->memories[i]};
    }
    TRY(dnnl_primitive_execute(p->primitive, p->stream, count, arguments));
    return dnnl_stream_wait(p->stream);
}

sl_code sl_dnnl_run(sl_dnnl_primitive *p, sl_dnnl_operands operands, void *scratch, sl_status *st) {
    int before = sl_dnnl_set_team(p->threads);
    const dnnl_status_t status = execute(p, operands, scratch);
    sl_dnnl_set_team(before);
    return sl_dnnl_report(status, "compute", st);
}

dnnl_status_t sl_dnnl_reorder(layout_view from_layout, const float *from, layout_view to_layout,
                              sl_buffer **out_buffer) {
    dnnl_primitive_desc_t description;
    sl_dnnl_primitive *reorder;
    TRY(dnnl_reorder_primitive_desc_create(&description, from_layout, engine, to_layout, engine,
                                           NULL));
    TRY(sl_dnnl_compile(description, 1, &reorder));
    sl_buffer *to = sl_buffer_create(dnnl_memory_desc_get_size(to_layout));
    const dnnl_status_t status =
        to ? execute(reorder, (sl_dnnl_operands){from, .y = to->data}, NULL) : dnnl_out_of_memory;
    sl_dnnl_destroy(reorder);
    if (status)
        sl_buffer_release(to);
    else
        *out_buffer = to;
    return status;
}
