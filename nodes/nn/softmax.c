#include "kernels/math/softmax.h"

#include <float.h>
#include <math.h>

#include "engine/parallel.h"
#include "nodes/math/elementwise.h"
#include "nodes/math/lines.h"
#include "nodes/nn/ops.h"

enum {
    PIECE = 8192,    /* elements of a row that is cut up */
    LONGEST = 65536, /* a row beyond this leaves the cache, and its sum drifts, unless cut up */
    STRIP = 64,      /* columns per item of work, on an axis other than the last */
};
static const double element_ns = 0.25;

typedef struct {
    const sl_softmax_kernels *kernels;
    const sl_tensor *x, *y;
    sl_lines lines;
    bool log;
    int64_t cuts;             /* pieces in a row, or 0 where rows stay whole */
    sl_softmax_piece *pieces; /* one for each of those */
    sl_softmax_piece *rows;   /* and one for each row */
} job;

static job job_of(const sl_call *call) {
    job work = {sl_variant_best(sl_softmax_variants), call->in[0], call->out[0],
                sl_lines_along(call->in[0], call->attr[SL_SOFTMAX_AXIS].integer),
                call->attr[SL_SOFTMAX_LOG].integer};
    sl_lines lines = work.lines;
    bool few = call->threads > 1 && lines.outer < 4L * call->threads && lines.length > PIECE;
    if (work.x->dtype == SL_F32 && lines.inner == 1 && (few || lines.length > LONGEST))
        work.cuts = (lines.length - 1) / PIECE + 1;
    return work;
}

static sl_code softmax_reshape(sl_call *call) {
    int axis;
    SL_TRY(sl_call_axis(call, call->attr[SL_SOFTMAX_AXIS].integer, call->in[0]->rank, &axis));
    if (!call->symbols) {
        job work = job_of(call);
        if (work.cuts)
            call->scratch_bytes =
                (size_t)(work.lines.outer * (work.cuts + 1)) * sizeof *work.pieces;
    }
    return sl_same_shape(call);
}

static int softmax_map_axis(const sl_call *call, int input, int axis) {
    return sl_lines_map_axis(call->in[input], call->attr[SL_SOFTMAX_AXIS].integer, axis);
}

static void whole_rows(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const job *work = context;
    int64_t width = work->lines.length, at = first * width;
    work->kernels->rows((float *)work->y->data + at, (const float *)work->x->data + at, end - first,
                        width, work->log);
}

static void column_strips(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const job *work = context;
    for (int64_t i = first; i < end; i++) {
        sl_strip strip = sl_strip_at(work->lines, STRIP, i);
        work->kernels->columns((float *)work->y->data + strip.first,
                               (const float *)work->x->data + strip.first, strip.count,
                               work->lines.length, work->lines.inner, work->log);
    }
}

/* Returns the piece's first element. */
static int64_t locate_piece(const job *work, int64_t index, int64_t *out_count) {
    int64_t column = index % work->cuts * PIECE;
    *out_count = SL_MIN(PIECE, work->lines.length - column);
    return index / work->cuts * work->lines.length + column;
}

static void measure_pieces(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const job *work = context;
    for (int64_t i = first; i < end; i++) {
        int64_t count, at = locate_piece(work, i, &count);
        work->pieces[i] = work->kernels->piece(work->log ? NULL : (float *)work->y->data + at,
                                               (const float *)work->x->data + at, count);
    }
}

static sl_softmax_piece join_pieces(const sl_softmax_piece pieces[], int64_t count) {
    float largest = -FLT_MAX;
    double sum = 0;
    for (int64_t i = 0; i < count; i++) largest = SL_MAX(largest, pieces[i].largest);
    for (int64_t i = 0; i < count; i++) sum += pieces[i].sum * expf(pieces[i].largest - largest);
    return (sl_softmax_piece){largest, (float)sum};
}

static void finish_pieces(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const job *work = context;
    const sl_elementwise_kernels *kernels = sl_variant_best(sl_elementwise_variants);
    for (int64_t i = first; i < end; i++) {
        int64_t count, at = locate_piece(work, i, &count);
        float *y = (float *)work->y->data + at;
        sl_softmax_piece row = work->rows[i / work->cuts];
        if (work->log)
            kernels->affine(y, (const float *)work->x->data + at, count,
                            (sl_affine){-row.largest, 1, -logf(row.sum)});
        else
            kernels->affine(y, y, count,
                            (sl_affine){0, expf(work->pieces[i].largest - row.largest) / row.sum});
    }
}

static void cut_rows(job *work, const sl_call *call) {
    int64_t count = work->lines.outer * work->cuts;
    work->pieces = call->scratch;
    work->rows = work->pieces + count;
    sl_parallel(call->threads, count, PIECE * element_ns, measure_pieces, work);
    for (int64_t r = 0; r < work->lines.outer; r++)
        work->rows[r] = join_pieces(work->pieces + r * work->cuts, work->cuts);
    sl_parallel(call->threads, count, PIECE * element_ns, finish_pieces, work);
}

/* Every type but float32, in double precision. */
static void plain_lines(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const job *work = context;
    const int64_t step = work->lines.inner;
    for (int64_t line = first; line < end; line++) {
        int64_t start = sl_strip_at(work->lines, 1, line).first;
        int64_t stop = start + work->lines.length * step;
        double largest = -DBL_MAX, sum = 0;
        for (int64_t i = start; i < stop; i += step)
            largest = fmax(largest, sl_tensor_real(work->x, i));
        for (int64_t i = start; i < stop; i += step)
            sum += exp(sl_tensor_real(work->x, i) - largest);
        double log_sum = log(sum);
        for (int64_t i = start; i < stop; i += step) {
            double shifted = sl_tensor_real(work->x, i) - largest;
            sl_store_real(work->y->dtype, work->y->data, i,
                          work->log ? shifted - log_sum : exp(shifted) / sum);
        }
    }
}

static sl_code softmax_run(sl_call *call) {
    job work = job_of(call);
    sl_lines lines = work.lines;
    double line_ns = 3 + element_ns * (double)lines.length;
    if (work.x->dtype != SL_F32)
        sl_parallel(call->threads, sl_strip_count(lines, 1), 60 * line_ns, plain_lines, &work);
    else if (work.cuts)
        cut_rows(&work, call);
    else if (lines.inner == 1)
        sl_parallel(call->threads, lines.outer, line_ns, whole_rows, &work);
    else
        sl_parallel(call->threads, sl_strip_count(lines, STRIP),
                    line_ns * (double)SL_MIN(lines.inner, STRIP), column_strips, &work);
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
