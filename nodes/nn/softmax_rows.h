/* Long rows of a float32 softmax. They are summed in fixed pieces, whether by one thread or by a
 * team, so the team's size changes no result. */
#pragma once

#include "kernels/math/softmax.h"
#include "nodes/math/lines.h"

enum {
    /* A longer row leaves the cache between passes, its sum drifts, and it repays a team. */
    SL_SOFTMAX_LONGEST = 65536,
    SL_SOFTMAX_PIECE = 4096,
};
#define SL_SOFTMAX_ELEMENT_NS 0.15

/* For n above SL_SOFTMAX_LONGEST. */
sl_softmax_piece sl_softmax_measure_long(const sl_softmax_kernels *kernels, const float *x,
                                         int64_t n, bool log);

/* Whether input 0 has long rows, and too few of them to keep the team busy. */
bool sl_softmax_cuts_rows(const sl_call *call, sl_lines lines);
/* sl_softmax_measure_long for each such row. The results are at the start of the scratch. */
sl_softmax_piece *sl_softmax_measure_rows(const sl_call *call, sl_lines lines, bool log,
                                          void *scratch);
size_t sl_softmax_measure_bytes(sl_lines lines);

/* The strips of these lines, of SL_SOFTMAX_PIECE each, are the pieces of the rows. */
static inline sl_lines sl_softmax_pieces(sl_lines rows) {
    return (sl_lines){rows.outer, 1, rows.length};
}
