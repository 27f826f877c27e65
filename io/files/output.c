#include "io/files/output.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/alloc.h"

static const sl_writer *const writers[] = {
    &sl_writer_jsonl,
    &sl_writer_csv,
};

const sl_writer *sl_writer_by_extension(const char *path) {
    for (size_t i = 0; i < SL_COUNT_OF(writers); i++)
        if (sl_path_ends_with(path, writers[i]->extension)) return writers[i];
    return NULL;
}

static const sl_writer *writer_for(const char *path) {
    if (strcmp(path, "-") == 0) return &sl_writer_jsonl;
    const sl_writer *named = sl_writer_by_extension(path);
    if (named) return named;
    struct stat file;
    bool stream = stat(path, &file) == 0 && (S_ISCHR(file.st_mode) || S_ISFIFO(file.st_mode));
    return stream ? &sl_writer_jsonl : &sl_writer_folder;
}

sl_code sl_output_init(sl_output *output, const sl_writer *writer, const char *path,
                       const sl_graph *graph, const size_t indices[], size_t count, sl_status *st) {
    *output = (sl_output){.writer = writer, .path = path};
    SL_TRY(sl_columns_init(&output->columns, graph, indices, count, st));
    output->drafts = sl_calloc(output->columns.count + 1, sizeof(sl_draft));
    if (!output->drafts) return sl_no_memory(st);
    return writer->check ? writer->check(output, st) : SL_OK;
}

sl_code sl_output_open(sl_output *output, const char *path, const sl_graph *graph,
                       const sl_inputs *inputs, sl_status *st) {
    SL_TRY(sl_output_init(output, writer_for(path), path, graph, NULL, 0, st));
    if (output->writer->open) return output->writer->open(output, inputs, st);
    return sl_draft_open(&output->drafts[output->draft_count++], path, inputs, st);
}

sl_code sl_output_write(sl_output *output, const sl_results *results, sl_status *st) {
    SL_TRY(output->writer->write(output, results, st));
    output->begun = true;
    return SL_OK;
}

sl_code sl_output_commit(sl_output *output, sl_status *st) {
    if (output->begun && output->writer->finish) SL_TRY(output->writer->finish(output, st));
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
    sl_columns_deinit(&output->columns);
    *output = (sl_output){0};
}
