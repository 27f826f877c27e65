#include <float.h>
#include <math.h>

#include "engine/alloc.h"
#include "engine/parallel.h"
#include "nodes/math/elementwise.h"
#include "nodes/nn/ops.h"
#include "nodes/nn/softmax_rows.h"

enum { WIDEST_STRIP = 256, NARROWEST_STRIP = 16 }; /* columns per item of work */
/* An output this large, with its input, has left the caches before anything reads it. */
enum { LEAST_STREAMED_BYTES = 8 << 20 };

typedef struct {
    const sl_softmax_kernels *kernels;
    const sl_tensor *x, *y;
    sl_lines lines;
    bool log;
    int64_t strip;
    const sl_softmax_piece *rows; /* where those were measured first */
    char *rooms;                  /* a row for each thread, where the output is streamed */
} job;

static job job_of(const sl_call *call) {
    return (job){sl_variant_best(sl_softmax_variants), call->in[0], call->out[0],
                 sl_lines_along(call->in[0], call->attr[SL_SOFTMAX_AXIS].integer),
                 call->attr[SL_SOFTMAX_LOG].integer};
}

/* For each thread; 0 unless the output is streamed. */
static size_t room_bytes(const job *work) {
    bool streams = work->x->dtype == SL_F32 && work->lines.inner == 1 &&
                   work->lines.length <= SL_SOFTMAX_LONGEST &&
                   sl_tensor_bytes(work->x) >= LEAST_STREAMED_BYTES;
    return streams ? ((size_t)work->lines.length * sizeof(float) / SL_ALIGNMENT + 1) * SL_ALIGNMENT
                   : 0;
}

static sl_code softmax_reshape(sl_call *call) {
    int axis;
    SL_TRY(sl_call_axis(call, call->attr[SL_SOFTMAX_AXIS].integer, call->in[0]->rank, &axis));
    if (!call->symbols) {
        job work = job_of(call);
        call->scratch_bytes = sl_softmax_cuts_rows(call, work.lines)
                                  ? sl_softmax_measure_bytes(work.lines)
                                  : room_bytes(&work) * (size_t)call->threads;
    }
    return sl_same_shape(call);
}

static int softmax_map_axis(const sl_call *call, int input, int axis) {
    return sl_lines_map_axis(call->in[input], call->attr[SL_SOFTMAX_AXIS].integer, axis);
}

static void whole_rows(void *context, int64_t first, int64_t end, int thread) {
    const job *work = context;
    const size_t room = room_bytes(work);
    const int64_t width = work->lines.length;
    const float *x = (const float *)work->x->data + first * width;
    float *y = (float *)work->y->data + first * width;
    if (room)
        work->kernels->stream_rows(y, x, end - first, width, work->log,
                                   (float *)(work->rooms + room * (size_t)thread));
    else if (width <= SL_SOFTMAX_LONGEST)
        work->kernels->rows(y, x, end - first, width, work->log);
    else
        for (int64_t r = first; r < end; r++, x += width, y += width)
            work->kernels->apply(y, x, width,
                                 sl_softmax_measure_long(work->kernels, x, width, work->log),
                                 work->log);
}

static void finish_pieces(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const job *work = context;
    for (int64_t i = first; i < end; i++) {
        sl_strip piece = sl_strip_at(sl_softmax_pieces(work->lines), SL_SOFTMAX_PIECE, i);
        work->kernels->apply((float *)work->y->data + piece.first,
                             (const float *)work->x->data + piece.first, piece.count,
                             work->rows[piece.first / work->lines.length], work->log);
    }
}

static void cut_rows(job *work, const sl_call *call) {
    work->rows = sl_softmax_measure_rows(call, work->lines, work->log, call->scratch);
    sl_parallel(call->threads, sl_strip_count(sl_softmax_pieces(work->lines), SL_SOFTMAX_PIECE),
                SL_SOFTMAX_PIECE * SL_SOFTMAX_ELEMENT_NS, finish_pieces, work);
}

static void column_strips(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const job *work = context;
    for (int64_t i = first; i < end; i++) {
        sl_strip strip = sl_strip_at(work->lines, work->strip, i);
        work->kernels->columns((float *)work->y->data + strip.first,
                               (const float *)work->x->data + strip.first, strip.count,
                               work->lines.length, work->lines.inner, work->log);
    }
}

static void down_columns(job *work, int threads, double line_ns) {
    work->strip = WIDEST_STRIP;
    while (work->strip > NARROWEST_STRIP && sl_strip_count(work->lines, work->strip) < threads)
        work->strip /= 2;
    sl_parallel(threads, sl_strip_count(work->lines, work->strip),
                line_ns * (double)SL_MIN(work->lines.inner, work->strip), column_strips, work);
}

/* Every type but float32, in double precision. */
static void plain_lines(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const job *work = context;
    const int64_t step = work->lines.inner;
    for (int64_t line = first; line < end; line++) {
        int64_t start = sl_strip_at(work->lines, 1, line).first;
        int64_t stop = start + work->lines.length * step;
        double largest = -DBL_MAX, peaks = 0, rest = 0;
        for (int64_t i = start; i < stop; i += step)
            largest = fmax(largest, sl_tensor_real(work->x, i));
        for (int64_t i = start; i < stop; i += step) {
            double shifted = sl_tensor_real(work->x, i) - largest;
            *(shifted == 0 ? &peaks : &rest) += exp(shifted);
        }
        double sum = peaks + rest, log_sum = log1p((peaks - 1) + rest);
        for (int64_t i = start; i < stop; i += step) {
            double shifted = sl_tensor_real(work->x, i) - largest;
            sl_store_real(work->y->dtype, work->y->data, i,
                          work->log ? shifted - log_sum : exp(shifted) / sum);
        }
    }
}

static sl_code softmax_run(sl_call *call) {
    job work = job_of(call);
    work.rooms = call->scratch;
    sl_lines lines = work.lines;
    double line_ns = SL_SOFTMAX_ELEMENT_NS * (double)lines.length;
    if (work.x->dtype != SL_F32)
        sl_parallel(call->threads, sl_strip_count(lines, 1), 100 * line_ns, plain_lines, &work);
    else if (sl_softmax_cuts_rows(call, lines))
        cut_rows(&work, call);
    else if (lines.inner == 1)
        sl_parallel(call->threads, lines.outer, 3 + line_ns, whole_rows, &work);
    else
        down_columns(&work, call->threads, line_ns);
    return SL_OK;
}

static const sl_attribute attributes[] = {
    {"axis", SL_ATTR_INTEGER, "The axis along which the outputs sum to 1.", {.integer = -1}},
    {"log", SL_ATTR_BOOL, "Give the logarithms instead."},
    {0},
};

const sl_op sl_op_softmax = {
    .name = "softmax",
    .summary = "exp(x), divided by its sum along an axis.",
    .onnx = "Softmax",
    .inputs = sl_float_input,
    .outputs = sl_same_output,
    .attributes = attributes,
    .reshape = softmax_reshape,
    .map_axis = softmax_map_axis,
    .run = softmax_run,
};
