/* The files given for a pipeline's inputs, read in step and converted to the pipeline's types. */
#pragma once

#include "engine/graph.h"
#include "io/files/reader.h"

/* One entry for each of the graph's inputs, borrowing its names; sl_free ends it. Or NULL. */
sl_input_type *sl_input_types(const sl_graph *graph);

static inline bool sl_input_has_rows(const sl_input_type *input) {
    return input->type.rank > 0 && input->type.shape[0] < 0 && !input->rowless;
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
/* The same in steps, for a caller that sets the paths itself after the first, and may set a
 * source's reader after the second. Only the third waits for a pipe. */
sl_code sl_inputs_init(sl_inputs *inputs, const sl_input_type types[], size_t type_count,
                       sl_status *st);
sl_code sl_inputs_open_files(sl_inputs *inputs, sl_status *st);
sl_code sl_inputs_read_headers(sl_inputs *inputs, sl_status *st);
void sl_inputs_close(sl_inputs *inputs);
/* The input that a file without a name is for, or NULL if there is a choice. */
sl_input *sl_inputs_only(const sl_inputs *inputs);

/* Reads the other files whole too, waiting for pipes to end. Before any rows are taken. */
sl_code sl_inputs_load(sl_inputs *inputs, sl_status *st);

/* The rows of files that were all read whole; 1 if no input has rows. */
int64_t sl_inputs_whole_rows(const sl_inputs *inputs);

/* Reads, without waiting, until every file has `wanted` rows or a buffer's worth, and tells how
 * many they all have. *out_awaited is an input that has fewer than `least` because its pipe is
 * empty, or NULL.
 * A bad row fails once the rows before it have been taken; unequal files, as soon as that shows. */
sl_code sl_inputs_poll(sl_inputs *inputs, int64_t least, int64_t wanted, int64_t *out_rows,
                       const sl_input **out_awaited, sl_status *st);
/* Fills one absent tensor per input, which the caller releases even after a failure: `rows` of the
 * rows just polled, or the contents of a file that was read whole. */
sl_code sl_inputs_take(sl_inputs *inputs, int64_t rows, sl_tensor out_tensors[], sl_status *st);

/* The same in two steps, of which the second can be tried on parts of the rows. */
sl_code sl_inputs_take_unconverted(sl_inputs *inputs, int64_t rows, sl_tensor out_tensors[],
                                   sl_status *st);
sl_code sl_inputs_convert(const sl_inputs *inputs, int64_t first_row, sl_tensor tensors[],
                          sl_status *st);

/* After a poll has failed: if that was for a bad row that can be passed over, does so in every
 * file, waiting for a pipe's. */
bool sl_inputs_skip(sl_inputs *inputs);
/* The rows per second that a file or else an input states; 0 if none does. */
int64_t sl_inputs_rate(const sl_inputs *inputs);

/* Puts the files' names before a failure's text, with the place of `row` unless it is negative. */
sl_code sl_inputs_blame(const sl_inputs *inputs, int64_t row, sl_status *st);
