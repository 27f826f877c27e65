#include "io/files/output.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/alloc.h"

enum { PENDING_BYTES = 64 << 10 };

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

static sl_code prepare(sl_output *output, const sl_graph *graph, const size_t indices[],
                       size_t count, sl_status *st) {
    SL_TRY(sl_columns_init(&output->columns, graph, indices, count, st));
    output->drafts = sl_calloc(output->columns.count + output->kept.count + 1, sizeof(sl_draft));
    if (!output->drafts) return sl_no_memory(st);
    return output->writer->check ? output->writer->check(output, st) : SL_OK;
}

sl_code sl_output_init(sl_output *output, const sl_writer *writer, const char *path,
                       const sl_graph *graph, const size_t indices[], size_t count, sl_status *st) {
    *output = (sl_output){.writer = writer, .path = path};
    return prepare(output, graph, indices, count, st);
}

static bool has_output(const sl_output *output, const char *name) {
    SL_EACH (column, output->columns) {
        if (strcmp(column->name, name) == 0) return true;
    }
    return false;
}

static bool is_taken(const sl_output *output, const char *name) {
    SL_EACH (kept, output->kept) {
        if (strcmp(*kept, name) == 0) return true;
    }
    return has_output(output, name);
}

static sl_code settle_names(sl_output *output, sl_status *st) {
    if (output->kept.count > 0 && !output->columns.aligned)
        return sl_fail(st, SL_INVALID_INPUT,
                       "--keep needs an output with one row for each row of the input; to take ids "
                       "through a window or a filter, make them an input of the pipeline");
    SL_EACH (kept, output->kept) {
        if (has_output(output, *kept))
            return sl_fail(st, SL_INVALID_INPUT,
                           "an output is named '%s' too; rename the column, as with --keep "
                           "given_%s=%s",
                           *kept, *kept, *kept);
    }
    const char *name = "error";
    while (name && is_taken(output, name))
        name = sl_region_format(&output->columns.region, "_%s", name);
    output->error_name = name;
    return name ? SL_OK : sl_no_memory(st);
}

sl_code sl_output_open(sl_output *output, const char *path, const sl_graph *graph,
                       const sl_inputs *inputs, sl_status *st) {
    *output = (sl_output){
        .writer = writer_for(path), .path = path, .inputs = inputs, .kept = inputs->kept};
    SL_TRY(prepare(output, graph, NULL, 0, st));
    SL_TRY(settle_names(output, st));
    if (output->writer->open) return output->writer->open(output, st);
    return sl_draft_open(&output->drafts[output->draft_count++], path, inputs, st);
}

sl_code sl_output_flush(sl_output *output, sl_status *st) {
    sl_page *page = &output->pending;
    size_t bytes = page->bytes.count;
    page->bytes.count = 0;
    if (page->failed) return sl_no_memory(st);
    return sl_draft_write(output->drafts, page->bytes.items, bytes, st);
}

static sl_code flush_if_due(sl_output *output, sl_status *st) {
    return output->pending.bytes.count < PENDING_BYTES ? SL_OK : sl_output_flush(output, st);
}

sl_code sl_output_write(sl_output *output, const sl_results *results, sl_status *st) {
    SL_TRY(output->writer->write(output, results, st));
    output->begun = true;
    return flush_if_due(output, st);
}

sl_code sl_output_write_error(sl_output *output, const sl_results *results, const char *error,
                              sl_status *st) {
    sl_log_bad_row(output->bad_rows + 1, error);
    SL_TRY(output->writer->write_error(output, results, error, st));
    output->bad_rows++;
    return flush_if_due(output, st);
}

sl_code sl_output_finish(sl_output *output, sl_status *st) {
    bool written = output->begun || output->bad_rows > 0;
    if (written && output->writer->finish) SL_TRY(output->writer->finish(output, st));
    SL_TRY(sl_output_flush(output, st));
    for (size_t i = 0; i < output->draft_count; i++) SL_TRY(sl_draft_flush(&output->drafts[i], st));
    return SL_OK;
}

sl_code sl_output_commit(sl_output *output, sl_status *st) {
    for (size_t i = 0; i < output->draft_count; i++)
        SL_TRY(sl_draft_commit(&output->drafts[i], st));
    output->made_folder = false;
    if (output->writer->committed) output->writer->committed(output);
    return SL_OK;
}

void sl_output_discard(const sl_output *output) {
    for (size_t i = 0; i < output->draft_count; i++) sl_draft_discard(&output->drafts[i]);
    if (output->made_folder) rmdir(output->path);
}

void sl_output_close(sl_output *output) {
    if (output->state && output->writer->close) output->writer->close(output);
    sl_free(output->pending.bytes.items);
    sl_output_discard(output);
    for (size_t i = 0; i < output->draft_count; i++) sl_draft_close(&output->drafts[i]);
    sl_free(output->drafts);
    sl_free(output->state);
    sl_columns_deinit(&output->columns);
    *output = (sl_output){0};
}
