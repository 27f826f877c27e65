/* The equation of an einsum, as labels for each operand's axes. */
#pragma once

#include "engine/graph.h"

/* Labels are numbers: the letters in the order of their codes, then the axes of an ellipsis. */
enum { SL_LETTERS = 52, SL_LABELS = SL_LETTERS + SL_MAX_RANK };
typedef uint64_t sl_label_set;

typedef struct {
    int count;
    int at[SL_MAX_RANK];
} sl_labels;

static inline sl_label_set sl_label_bit(int label) { return UINT64_C(1) << label; }
sl_label_set sl_labels_set(const sl_labels *labels);
/* "'i'", or "an ellipsis". */
sl_text sl_label_text(int label);

/* Fills one entry of out_inputs[] for each operand, with as many labels as that has axes. The
 * output's are distinct, and all stand in some input. */
sl_code sl_equation_read(const char *equation, sl_value *const operands[], int count,
                         sl_labels out_inputs[], sl_labels *out_output, sl_status *st);
