#include "io/files/output.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/alloc.h"

static const sl_writer *const writers[] = {
    &sl_writer_jsonl,
    &sl_writer_csv,
};

static const sl_writer *writer_for(const char *path) {
    if (strcmp(path, "-") == 0) return &sl_writer_jsonl;
    for (size_t i = 0; i < SL_COUNT_OF(writers); i++)
        if (sl_path_ends_with(path, writers[i]->extension)) return writers[i];
    struct stat file;
    bool stream = stat(path, &file) == 0 && (S_ISCHR(file.st_mode) || S_ISFIFO(file.st_mode));
    return stream ? &sl_writer_jsonl : &sl_writer_folder;
}

sl_code sl_output_open(sl_output *output, const char *path, const sl_graph *graph,
                       const sl_inputs *inputs, sl_status *st) {
    *output = (sl_output){.writer = writer_for(path), .path = path, .graph = graph};
    output->drafts = sl_calloc(graph->outputs.count + 1, sizeof(sl_draft));
    if (!output->drafts) return sl_no_memory(st);
    if (output->writer->open) return output->writer->open(output, inputs, st);
    return sl_draft_open(&output->drafts[output->draft_count++], path, inputs, st);
}

sl_code sl_output_write(sl_output *output, const sl_results *results, sl_status *st) {
    SL_TRY(output->writer->write(output, results, st));
    output->begun = true;
    return SL_OK;
}

sl_code sl_output_commit(sl_output *output, sl_status *st) {
    if (output->writer->finish) SL_TRY(output->writer->finish(output, st));
    for (size_t i = 0; i < output->draft_count; i++) SL_TRY(sl_draft_flush(&output->drafts[i], st));
    for (size_t i = 0; i < output->draft_count; i++)
        SL_TRY(sl_draft_commit(&output->drafts[i], st));
    output->made_folder = false;
    return SL_OK;
}

void sl_output_discard(const sl_output *output) {
    for (size_t i = 0; i < output->draft_count; i++) sl_draft_discard(&output->drafts[i]);
    if (output->made_folder) rmdir(output->path);
}

void sl_output_close(sl_output *output) {
    sl_output_discard(output);
    for (size_t i = 0; i < output->draft_count; i++) sl_draft_close(&output->drafts[i]);
    sl_free(output->drafts);
    sl_free(output->state);
    *output = (sl_output){0};
}

int sl_output_row_axis(const sl_graph *graph, size_t index) {
    const sl_value *value = graph->outputs.items[index].value;
    if (value->row_axis != SL_NO_ROWS) return value->row_axis;
    /* Behind a node that ties rows together only the shape still tells. */
    for (int axis = 0; axis < value->tensor.rank; axis++)
        if (value->tensor.shape[axis] == graph->rows) return axis;
    return SL_NO_ROWS;
}

bool sl_outputs_have_rows(const sl_graph *graph) {
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (sl_output_row_axis(graph, i) != SL_NO_ROWS) return true;
    return false;
}
