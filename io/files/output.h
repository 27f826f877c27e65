/* Where the results of a run go. An output format is one sl_writer in one file, and a line in
 * output.c's table. */
#pragma once

#include "engine/request.h"
#include "io/files/columns.h"
#include "io/files/draft.h"

/* The results of one request. */
typedef struct {
    sl_tensor *tensors; /* as the graph's outputs */
    sl_buffer *encoded; /* by the writer's `encode`; if NULL, writing does that too */
    int64_t first_row, rows;
    const sl_tensor *inputs; /* that they answer */
    sl_haul *haul;           /* that those came in */
    bool ends;               /* they are the last of a stream */
} sl_results;

typedef struct {
    const struct sl_writer *writer;
    const char *path;
    sl_columns columns;
    sl_draft *drafts;
    size_t draft_count;
    bool made_folder;
    bool begun;     /* some results have been written */
    bool continues; /* its file holds an earlier run's rows */
    void *state;    /* the writer's; sl_free ends it */

    const sl_inputs *inputs; /* of a run; NULL for a sink */
    sl_words kept;           /* the names of their kept columns; borrowed */
    const char *error_name;  /* "error", with as many _ in front as make it no other name */
    int64_t bad_rows;        /* written */
    sl_page pending;         /* text for the first draft */
} sl_output;

typedef struct sl_writer {
    const char *extension; /* NULL for a folder */
    /* Optional. Whether the format can hold such outputs. */
    sl_code (*check)(const sl_output *output, sl_status *st);
    /* Optional: without it, `path` is the one draft. */
    sl_code (*open)(sl_output *output, sl_status *st);
    sl_code (*encode)(sl_request *request, sl_status *st); /* optional; as a request's */
    /* These two are called in the order of the rows, and one of them at least once. The second
     * marks a bad row, or without one a failure at a stream's end; it gets no tensors. */
    sl_code (*write)(sl_output *output, const sl_results *results, sl_status *st);
    sl_code (*write_error)(sl_output *output, const sl_results *results, const char *error,
                           sl_status *st);
    sl_code (*finish)(sl_output *output, sl_status *st); /* optional */
    void (*committed)(sl_output *output);                /* optional */
    void (*close)(sl_output *output);                    /* optional */
} sl_writer;

extern const sl_writer sl_writer_jsonl, sl_writer_csv, sl_writer_folder;

const sl_writer *sl_writer_by_extension(const char *path); /* or NULL */

/* Prepares to write the outputs at `indices`, or all for NULL, and touches no file. It borrows the
 * path, and nothing of the graph. Close it after a failure too. */
sl_code sl_output_init(sl_output *output, const sl_writer *writer, const char *path,
                       const sl_graph *graph, const size_t indices[], size_t count, sl_status *st);
/* That for all outputs, in the format that the path names; then opens its drafts. It borrows
 * the inputs, whose kept columns it writes too. */
sl_code sl_output_open(sl_output *output, const char *path, const sl_graph *graph,
                       const sl_inputs *inputs, sl_status *st);
/* Text may wait for the next flush. */
sl_code sl_output_write(sl_output *output, const sl_results *results, sl_status *st);
/* Logs the error too. */
sl_code sl_output_write_error(sl_output *output, const sl_results *results, const char *error,
                              sl_status *st);
sl_code sl_output_flush(sl_output *output, sl_status *st);
/* The first completes every file, and the second then gives them their names. */
sl_code sl_output_finish(sl_output *output, sl_status *st);
sl_code sl_output_commit(sl_output *output, sl_status *st);
/* Removes whatever was not committed. Safe in a signal handler. */
void sl_output_discard(const sl_output *output);
void sl_output_close(sl_output *output); /* discards too; accepts a zeroed one */
