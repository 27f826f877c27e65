/* What top_k and softmax_top_k share: shapes, and spreading lines over a team. */
#pragma once

#include "kernels/select/top_k.h"
#include "nodes/math/lines.h"

enum { SL_SELECTION_X, SL_SELECTION_K };

extern const sl_port sl_selection_outputs[];

typedef struct {
    const sl_tensor *x, *values, *indices;
    sl_lines lines;
    int64_t k;
    sl_top_k_plan plan; /* for one piece of a line */
    int64_t cuts;       /* pieces in a line */
    int64_t tile;       /* neighbouring lines that are loaded together; 0 reads them in place */
    /* Optional, for whole lines along the last axis: writes what is ranked in their place. */
    void (*load)(void *context, void *to, int64_t first_line, int64_t count);
    void *context;
    double more_ns;       /* what loading or rescaling adds for each element */
    size_t scratch_bytes; /* a multiple of 64 */
} sl_selection;

/* Checks k and shapes both outputs. */
sl_code sl_selection_shape(sl_call *call, int64_t axis);

/* At run time, for outputs that are shaped and not empty. With may_cut, a few long lines are cut
 * into pieces for the team, which changes no result. */
sl_selection sl_selection_of(const sl_call *call, int64_t axis, bool largest, bool may_cut);
/* Makes whole lines pass through `load`. */
void sl_selection_load_with(sl_selection *selection, const sl_call *call,
                            void (*load)(void *, void *, int64_t, int64_t), void *context);
void sl_selection_run(const sl_selection *selection, const sl_call *call);
