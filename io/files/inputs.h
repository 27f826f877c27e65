/* The files given for a pipeline's inputs, read in step and converted to the pipeline's types. */
#pragma once

#include "engine/graph.h"
#include "io/files/reader.h"

/* An input as a local or a remote pipeline declares it. */
typedef struct {
    const char *name;
    sl_tensor type; /* without data; -1 stands for a dimension that is not fixed */
    bool optional;
} sl_input_type;

/* One entry for each of the graph's inputs, borrowing its names; sl_free ends it. Or NULL. */
sl_input_type *sl_input_types(const sl_graph *graph);

static inline bool sl_input_has_rows(const sl_input_type *input) {
    return input->type.rank > 0 && input->type.shape[0] < 0;
}

typedef struct {
    sl_input_type wanted;
    const char *path; /* NULL for an optional input that was left out */
    sl_source source;
    sl_tensor whole; /* the contents, once they have been read whole */
} sl_input;

typedef struct {
    sl_input *items; /* as the pipeline's inputs */
    size_t count;
    int64_t taken; /* rows */
} sl_inputs;

/* Whether the input's rows are still to be read from its file. */
static inline bool sl_input_streams(const sl_input *input) {
    return input->path && !input->whole.dtype;
}

/* Opens the files that `words` give as [NAME=]FILE, checks them against the types, and reads whole
 * those of inputs without rows. Borrows the words and names. Close it after a failure too. */
sl_code sl_inputs_open(sl_inputs *inputs, const sl_input_type types[], size_t type_count,
                       const char *const words[], size_t word_count, sl_status *st);
void sl_inputs_close(sl_inputs *inputs);

/* Reads the other files whole too, waiting for pipes to end. Before any rows are taken. */
sl_code sl_inputs_load(sl_inputs *inputs, sl_status *st);

/* Reads, without waiting, until every file has `wanted` rows or a buffer's worth, and tells how
 * many they all have. With none, *out_awaited is the input whose pipe is empty, or NULL at the end.
 * A bad row fails once the rows before it have been taken; unequal files, as soon as that shows. */
sl_code sl_inputs_poll(sl_inputs *inputs, int64_t wanted, int64_t *out_rows,
                       const sl_input **out_awaited, sl_status *st);
/* Fills one absent tensor per input, which the caller releases even after a failure: `rows` of the
 * rows just polled, or the contents of a file that was read whole. */
sl_code sl_inputs_take(sl_inputs *inputs, int64_t rows, sl_tensor out_tensors[], sl_status *st);

/* Puts the files' names before a failure's text, with the place of `row` unless it is negative. */
sl_code sl_inputs_blame(const sl_inputs *inputs, int64_t row, sl_status *st);
