#include "nodes/nn/softmax_rows.h"

#include <float.h>
#include <math.h>

#include "engine/parallel.h"

typedef struct {
    float largest;
    double sum;
} total;

/* For logarithms each sum lacks a 1, which the lower of the two gets back. */
static total add_piece(total so_far, sl_softmax_piece piece, bool log) {
    const total next = {piece.largest, piece.sum};
    const bool rises = next.largest > so_far.largest;
    const total high = rises ? next : so_far, low = rises ? so_far : next;
    return (total){high.largest,
                   high.sum + (low.sum + log) * exp((double)low.largest - high.largest)};
}

/* The piece at x, with `left` elements from there to the end of the row. */
static sl_softmax_piece measure_piece(const sl_softmax_kernels *kernels, const float *x,
                                      int64_t left, bool log) {
    int64_t n = SL_MIN(left, SL_SOFTMAX_PIECE);
    float largest = kernels->largest(x, n);
    return (sl_softmax_piece){largest, kernels->sum(x, n, largest, x + SL_MIN(n, left - n), log)};
}

sl_softmax_piece sl_softmax_measure_long(const sl_softmax_kernels *kernels, const float *x,
                                         int64_t n, bool log) {
    total row = {-FLT_MAX, -(double)log};
    for (int64_t at = 0; at < n; at += SL_SOFTMAX_PIECE)
        row = add_piece(row, measure_piece(kernels, x + at, n - at, log), log);
    return (sl_softmax_piece){row.largest, (float)row.sum};
}

bool sl_softmax_cuts_rows(const sl_call *call, sl_lines lines) {
    return call->in[0]->dtype == SL_F32 && lines.inner == 1 && lines.length > SL_SOFTMAX_LONGEST &&
           call->threads > 1 && lines.outer < 4L * call->threads;
}

static int64_t pieces_in_row(sl_lines lines) { return (lines.length - 1) / SL_SOFTMAX_PIECE + 1; }

size_t sl_softmax_measure_bytes(sl_lines lines) {
    return (size_t)(lines.outer * (pieces_in_row(lines) + 1)) * sizeof(sl_softmax_piece);
}

typedef struct {
    const float *x;
    sl_lines lines;
    sl_softmax_piece *pieces;
    bool log;
} job;

static void measure_pieces(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const job *work = context;
    const sl_softmax_kernels *kernels = sl_variant_best(sl_softmax_variants);
    for (int64_t i = first; i < end; i++) {
        int64_t at = sl_strip_at(sl_softmax_pieces(work->lines), SL_SOFTMAX_PIECE, i).first;
        work->pieces[i] = measure_piece(kernels, work->x + at,
                                        work->lines.length - at % work->lines.length, work->log);
    }
}

sl_softmax_piece *sl_softmax_measure_rows(const sl_call *call, sl_lines lines, bool log,
                                          void *scratch) {
    sl_softmax_piece *rows = scratch;
    job work = {call->in[0]->data, lines, rows + lines.outer, log};
    const int64_t cuts = pieces_in_row(lines);
    sl_parallel(call->threads, lines.outer * cuts, SL_SOFTMAX_PIECE * SL_SOFTMAX_ELEMENT_NS,
                measure_pieces, &work);
    for (int64_t r = 0; r < lines.outer; r++) {
        total row = {-FLT_MAX, -(double)log};
        for (int64_t i = 0; i < cuts; i++) row = add_piece(row, work.pieces[r * cuts + i], log);
        rows[r] = (sl_softmax_piece){row.largest, (float)row.sum};
    }
    return rows;
}
