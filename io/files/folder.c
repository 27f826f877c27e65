/* A folder with NAME.npy for each output. The output's state is one sl_npy_writer for each. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/alloc.h"
#include "engine/log.h"
#include "engine/map.h"
#include "io/files/output.h"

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

static sl_code open_draft(sl_output *output, const char *name, const sl_inputs *inputs,
                          sl_status *st) {
    const char *slash = sl_path_ends_with(output->path, "/") ? "" : "/";
    char *path = sl_format("%s%s%s.npy", output->path, slash, name);
    if (!path) return sl_no_memory(st);
    for (char *at = path + strlen(output->path) + strlen(slash); *at; at++)
        if (*at == '/') *at = '_';
    sl_code code = sl_draft_open(&output->drafts[output->draft_count++], path, inputs, st);
    sl_free(path);
    return code;
}

/* `taken` maps the files so far to their outputs. */
static sl_code open_array(sl_output *output, size_t index, const sl_inputs *inputs, sl_map *taken,
                          sl_status *st) {
    sl_column *column = &output->columns.items[index];
    SL_TRY(open_draft(output, column->name, inputs, st));
    const sl_draft *draft = &output->drafts[index];
    const sl_column *other = sl_map_get(taken, draft->name, strlen(draft->name));
    if (other)
        return sl_fail(st, SL_INVALID_INPUT,
                       "outputs '%s' and '%s' would both be written to %s; write .jsonl instead",
                       other->name, column->name, draft->name);
    if (!sl_map_put(taken, draft->name, strlen(draft->name), column)) return sl_no_memory(st);
    ((sl_npy_writer *)output->state)[index] =
        (sl_npy_writer){.fd = draft->fd, .name = draft->name, .axis = SL_MAX(column->row_axis, 0)};
    return SL_OK;
}

static sl_code open_folder(sl_output *output, const sl_inputs *inputs, sl_status *st) {
    size_t count = output->columns.count;
    output->state = sl_calloc(count + 1, sizeof(sl_npy_writer));
    if (!output->state) return sl_no_memory(st);
    sl_code code = make_folder(output, st);
    sl_map taken = {0};
    for (size_t i = 0; i < count && code == SL_OK; i++)
        code = open_array(output, i, inputs, &taken, st);
    sl_map_deinit(&taken);
    return code;
}

/* An output without rows is the same in every request. Results without any row give the array its
 * type and shape only until there are others. */
static sl_code write_arrays(sl_output *output, const sl_results *results, sl_status *st) {
    SL_EACH (column, output->columns) {
        sl_npy_writer *array = (sl_npy_writer *)output->state + (column - output->columns.items);
        const sl_tensor *piece = &results->tensors[column->index];
        if (output->begun && (column->row_axis == SL_NO_ROWS || piece->shape[array->axis] == 0))
            continue;
        if (array->shape[array->axis] == 0)
            *array = (sl_npy_writer){array->fd, array->name, array->axis};
        SL_TRY(sl_npy_append(array, piece, st));
    }
    return SL_OK;
}

static sl_code finish_arrays(sl_output *output, sl_status *st) {
    sl_npy_writer *arrays = output->state;
    for (size_t i = 0; i < output->draft_count; i++) {
        SL_TRY(sl_npy_finish(&arrays[i], st));
        if (arrays[i].padded)
            sl_log(SL_LOG_INFO, "%s: rows differ in length; shorter ones are filled up with zeros",
                   arrays[i].name);
    }
    return SL_OK;
}

const sl_writer sl_writer_folder = {
    .open = open_folder, .write = write_arrays, .finish = finish_arrays};
