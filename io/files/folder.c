/* A folder with NAME.npy for each output and each kept column. A bad row has a placeholder in those
 * whose rows are the input's, and a line in errors.jsonl. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/alloc.h"
#include "engine/log.h"
#include "engine/map.h"
#include "formats/data/npy.h"
#include "io/files/records.h"

enum { BLOCK_BYTES = 1 << 20 };
static const char error_opening[] = "{\"row\":";

/* The output's state. Its first draft is the list of errors, and the others are as the arrays. */
typedef struct {
    int64_t owed;           /* placeholders, which wait for a row to show their shape */
    sl_npy_writer arrays[]; /* the outputs, then the kept columns */
} folder;

static sl_code make_folder(sl_output *output, sl_status *st) {
    struct stat file;
    if (stat(output->path, &file) == 0) {
        if (S_ISDIR(file.st_mode)) return SL_OK;
        return sl_fail(st, SL_INVALID_INPUT,
                       "%s is a file; the output is a .jsonl or .csv file, '-', or a folder",
                       output->path);
    }
    if (mkdir(output->path, 0777) != 0)
        return sl_fail(st, SL_INVALID_INPUT, "cannot create the folder %s: %s", output->path,
                       strerror(errno));
    output->made_folder = true;
    const char *dot = strrchr(output->path, '.');
    if (dot && !strchr(dot, '/'))
        sl_log(SL_LOG_WARNING,
               "%s will be a folder of .npy files; a single file ends in .jsonl or .csv",
               output->path);
    return SL_OK;
}

static sl_code open_draft(sl_output *output, const char *name, const char *extension,
                          sl_status *st) {
    const char *slash = sl_path_ends_with(output->path, "/") ? "" : "/";
    char *path = sl_format("%s%s%s%s", output->path, slash, name, extension);
    if (!path) return sl_no_memory(st);
    for (char *at = path + strlen(output->path) + strlen(slash); *at; at++)
        if (*at == '/') *at = '_';
    sl_code code = sl_draft_open(&output->drafts[output->draft_count++], path, output->inputs, st);
    sl_free(path);
    return code;
}

/* `taken` maps the files so far to their names. */
static sl_code open_array(sl_output *output, const char *name, int axis, sl_map *taken,
                          sl_status *st) {
    SL_TRY(open_draft(output, name, ".npy", st));
    const sl_draft *draft = &output->drafts[output->draft_count - 1];
    const char *other = sl_map_get(taken, draft->name, strlen(draft->name));
    if (other)
        return sl_fail(st, SL_INVALID_INPUT,
                       "outputs '%s' and '%s' would both be written to %s; write .jsonl instead",
                       other, name, draft->name);
    if (!sl_map_put(taken, draft->name, strlen(draft->name), (void *)name)) return sl_no_memory(st);
    ((folder *)output->state)->arrays[output->draft_count - 2] =
        (sl_npy_writer){.fd = draft->fd, .name = draft->name, .axis = SL_MAX(axis, 0)};
    return SL_OK;
}

static sl_code open_arrays(sl_output *output, sl_map *taken, sl_status *st) {
    SL_EACH (column, output->columns)
        SL_TRY(open_array(output, column->name, column->row_axis, taken, st));
    SL_EACH (name, output->kept) SL_TRY(open_array(output, *name, 0, taken, st));
    return SL_OK;
}

static sl_code open_folder(sl_output *output, sl_status *st) {
    size_t count = output->columns.count + output->kept.count;
    output->state = sl_calloc(1, sizeof(folder) + count * sizeof(sl_npy_writer));
    if (!output->state) return sl_no_memory(st);
    SL_TRY(make_folder(output, st));
    SL_TRY(open_draft(output, "errors", ".jsonl", st));
    sl_map taken = {0};
    sl_code code = open_arrays(output, &taken, st);
    sl_map_deinit(&taken);
    return code;
}

/* A piece without rows gives the array its type and shape only until there are others. */
static sl_code append(sl_npy_writer *array, const sl_tensor *piece, sl_status *st) {
    if (array->dtype && piece->shape[array->axis] == 0) return SL_OK;
    if (array->shape[array->axis] == 0)
        *array = (sl_npy_writer){array->fd, array->name, array->axis};
    return sl_npy_append(array, piece, st);
}

/* Values that no result is likely to have, as far as the type has any. */
static sl_code append_blank(sl_npy_writer *array, sl_tensor blank, sl_status *st) {
    SL_TRY(sl_tensor_allocate(&blank, st));
    memset(blank.data, 0, (size_t)sl_tensor_bytes(&blank));
    double value = sl_dtype_in(blank.dtype, SL_FLOATS) ? NAN : -1;
    bool marked = sl_dtype_in(blank.dtype, SL_NUMBERS & ~SL_TYPE(SL_U8));
    for (int64_t i = marked ? sl_tensor_count(&blank) : 0; i-- > 0;)
        sl_store_real(blank.dtype, blank.data, i, value);
    sl_code code = append(array, &blank, st);
    sl_tensor_release(&blank);
    return code;
}

static sl_code append_placeholders(sl_npy_writer *array, const sl_tensor *like, int64_t rows,
                                   sl_status *st) {
    sl_tensor block = sl_tensor_shaped(like->dtype, like->rank, like->shape);
    block.shape[array->axis] = 1;
    int64_t most = BLOCK_BYTES / (sl_tensor_bytes(&block) + 1) + 1;
    for (; rows > 0; rows -= most) {
        block.shape[array->axis] = SL_MIN(rows, most);
        SL_TRY(append_blank(array, block, st));
    }
    return SL_OK;
}

static sl_code write_kept(sl_output *output, const sl_results *results, sl_status *st) {
    sl_npy_writer *arrays = ((folder *)output->state)->arrays + output->columns.count;
    if (output->kept.count == 0) return SL_OK;
    sl_tensor texts = sl_tensor_shaped(SL_STRING, 1, &results->rows);
    sl_code code = sl_tensor_allocate(&texts, st);
    for (size_t i = 0; i < output->kept.count && code == SL_OK; i++) {
        for (int64_t row = 0; row < results->rows; row++)
            ((sl_string *)texts.data)[row] =
                sl_haul_kept(results->haul, i, results->first_row + row).text;
        code = append(&arrays[i], &texts, st);
    }
    sl_tensor_release(&texts);
    return code;
}

/* An output without rows is the same in every request. */
static sl_code write_arrays(sl_output *output, const sl_results *results, sl_status *st) {
    folder *f = output->state;
    SL_EACH (column, output->columns) {
        sl_npy_writer *array = &f->arrays[column - output->columns.items];
        const sl_tensor *piece = &results->tensors[column->index];
        if (output->begun && column->row_axis == SL_NO_ROWS) continue;
        if (column->aligned && results->rows > 0)
            SL_TRY(append_placeholders(array, piece, f->owed, st));
        SL_TRY(append(array, piece, st));
    }
    if (results->rows > 0) f->owed = 0;
    return write_kept(output, results, st);
}

static sl_code write_error(sl_output *output, const sl_results *results, const char *error,
                           sl_status *st) {
    ((folder *)output->state)->owed += results->rows;
    sl_page_print(&output->pending, "%s%" PRId64 ",", error_opening, results->first_row);
    sl_put_json_error(&output->pending, output, results, error);
    return write_kept(output, results, st);
}

static sl_code settle_array(sl_npy_writer *array, const sl_column *column, int64_t owed,
                            sl_status *st) {
    if (!array->dtype) SL_TRY(append_blank(array, column->type, st));
    if (!column->aligned) return SL_OK;
    sl_tensor like = sl_tensor_shaped(array->dtype, array->rank, array->shape);
    return append_placeholders(array, &like, owed, st);
}

/* Whether it is the list of an earlier run, rather than somebody's own file of that name. */
static bool lists_errors(const char *path) {
    char start[sizeof error_opening] = "";
    FILE *file = fopen(path, "rbe");
    if (!file) return false;
    bool read = fread(start, sizeof start - 1, 1, file) == 1;
    fclose(file);
    return read && strcmp(start, error_opening) == 0;
}

static sl_code finish_arrays(sl_output *output, sl_status *st) {
    folder *f = output->state;
    for (size_t i = 0; i + 1 < output->draft_count; i++) {
        sl_npy_writer *array = &f->arrays[i];
        if (i < output->columns.count)
            SL_TRY(settle_array(array, &output->columns.items[i], f->owed, st));
        SL_TRY(sl_npy_finish(array, st));
        if (array->padded)
            sl_log(SL_LOG_INFO, "%s: rows differ in length; shorter ones are filled up with zeros",
                   array->name);
    }
    output->drafts->withdrawn = output->bad_rows == 0;
    return SL_OK;
}

static void remove_stale_errors(sl_output *output) {
    const sl_draft *errors = output->drafts;
    if (errors->withdrawn && errors->final && lists_errors(errors->final)) unlink(errors->final);
}

const sl_writer sl_writer_folder = {.open = open_folder,
                                    .write = write_arrays,
                                    .write_error = write_error,
                                    .finish = finish_arrays,
                                    .committed = remove_stale_errors};
