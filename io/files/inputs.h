/* The files given for a pipeline's inputs, read in step and converted to the pipeline's types. */
#pragma once

#include "engine/graph.h"
#include "io/files/source.h"

/* One entry for each of the graph's inputs, borrowing its names; sl_free ends it. Or NULL. */
sl_input_type *sl_input_types(const sl_graph *graph);

static inline bool sl_input_has_rows(const sl_input_type *input) {
    return input->type.rank > 0 && input->type.shape[0] < 0 && !input->rowless;
}

typedef struct {
    sl_input_type wanted;
    sl_words paths, columns; /* what the user has named for it */
    const sl_reader *reader; /* if that is settled too */
    sl_source *source;       /* NULL for an optional input that was left out */
    sl_tensor whole;         /* the contents, once its source is loaded */
} sl_input;

/* It must not move once it has been initialised. */
typedef struct {
    sl_input *items; /* as the pipeline's inputs */
    size_t count;
    sl_dialect dialect;
    SL_ARRAY(sl_source) sources; /* it never grows */
    sl_words kept;               /* the names that the kept columns have in the output */
    int64_t taken;               /* rows */
    sl_region region;
} sl_inputs;

/* Whether the input's rows are still to be read from its file. */
static inline bool sl_input_streams(const sl_input *input) {
    return input->source && !input->source->loaded;
}

/* What a command line says about files. */
typedef struct {
    sl_words files;   /* [NAME=]FILE */
    sl_words columns; /* [NAME=]COLUMN */
    sl_words keep;    /* [NEW=]COLUMN */
    bool keeps_names; /* if nothing else is kept, pictures' names are, as `file` */
    sl_dialect dialect;
} sl_file_choices;

/* Opens the files, checks them against the types, and loads those of inputs without rows. Borrows
 * the words and names. Close it after a failure too. */
sl_code sl_inputs_open(sl_inputs *inputs, const sl_input_type types[], size_t type_count,
                       const sl_file_choices *choices, sl_status *st);
void sl_inputs_close(sl_inputs *inputs);

/* The same in steps. After the first, the caller sets the dialect and the inputs' paths and
 * columns. The second decides which file feeds what, and opens nothing. `unnamed`, unless it is
 * NULL, is a file for the only input that is required; or, if it has columns, for all that have no
 * other. Only the last step waits for a pipe. */
sl_code sl_inputs_init(sl_inputs *inputs, const sl_input_type types[], size_t type_count,
                       sl_status *st);
sl_code sl_inputs_assign(sl_inputs *inputs, const char *unnamed, sl_status *st);
sl_code sl_inputs_open_files(sl_inputs *inputs, sl_status *st);
sl_code sl_inputs_read_headers(sl_inputs *inputs, sl_status *st);
/* The input that a file or column without a name is for, or NULL if there is a choice. */
sl_input *sl_inputs_only(const sl_inputs *inputs);

/* Reads a source whole, before any rows are taken, waiting for its pipe to end. A bad row fails. */
sl_code sl_inputs_load(sl_inputs *inputs, sl_source *source, sl_status *st);
/* Whether any source is not loaded. */
bool sl_inputs_stream(const sl_inputs *inputs);

/* Reads, without waiting, until every file has `wanted` rows or a buffer's worth, and tells how
 * many they all have. *out_awaited is a feed that has none because its pipe is empty, or NULL.
 * Unequal files fail as soon as that shows. */
sl_code sl_inputs_poll(sl_inputs *inputs, int64_t wanted, int64_t *out_rows,
                       const sl_feed **out_awaited, sl_status *st);
/* The same for all rows, waiting for pipes to end. It tells of 1 if every source is loaded. */
sl_code sl_inputs_await_all(sl_inputs *inputs, int64_t *out_rows, sl_status *st);
/* Takes that many of those rows, with the contents of the loaded files. The caller releases it. */
sl_code sl_inputs_take(sl_inputs *inputs, int64_t rows, sl_haul **out_haul, sl_status *st);

/* The rows per second that a file or else an input states; 0 if none does. */
int64_t sl_inputs_rate(const sl_inputs *inputs);
/* About how many rows there are in all; 0 if nothing tells. */
int64_t sl_inputs_expected_rows(const sl_inputs *inputs);

/* Puts the places of a haul's row before a failure's text; without a haul, the files' names. */
sl_code sl_inputs_blame(const sl_inputs *inputs, const sl_haul *haul, int64_t row, sl_status *st);
