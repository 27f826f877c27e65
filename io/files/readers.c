#include "io/files/reader.h"

#include <string.h>
#include <strings.h>

#include "engine/log.h"

static sl_code lines_open(sl_source *source, const sl_input_type *wanted, sl_status *st) {
    (void)wanted, (void)st;
    const char *name = source->feed.name;
    if (sl_path_ends_with(name, ".csv") || sl_path_ends_with(name, ".tsv") ||
        sl_path_ends_with(name, ".jsonl"))
        sl_log(SL_LOG_WARNING, "%s is read as plain text: each whole line is one row", name);
    source->lines = (sl_lines){.feed = &source->feed};
    source->type = sl_tensor_shaped(SL_STRING, 1, (sl_dim[]){-1});
    return SL_OK;
}

static sl_code lines_scan(sl_source *source, int64_t wanted, sl_status *st) {
    sl_code code = sl_lines_scan(&source->lines, wanted, st);
    source->ready = source->lines.ready;
    source->complete =
        source->feed.ended && source->lines.ready_bytes == sl_feed_size(&source->feed);
    return code;
}

static sl_code lines_take(sl_source *source, int64_t rows, sl_tensor *out_rows, sl_status *st) {
    return sl_lines_take(&source->lines, rows, out_rows, st);
}

static void lines_skip(sl_source *source) { sl_lines_skip(&source->lines); }

static sl_code npy_open(sl_source *source, const sl_input_type *wanted, sl_status *st) {
    (void)wanted;
    SL_TRY(sl_npy_open(&source->npy, &source->feed, st));
    source->type = source->npy.type;
    return SL_OK;
}

static sl_code npy_scan(sl_source *source, int64_t wanted, sl_status *st) {
    (void)wanted;
    const sl_npy_reader *npy = &source->npy;
    source->ready = sl_npy_ready(npy);
    source->complete = npy->taken + source->ready == npy->rows &&
                       (source->feed.file_bytes >= 0 || source->feed.ended);
    return sl_npy_check_length(npy, st);
}

static sl_code npy_take(sl_source *source, int64_t rows, sl_tensor *out_rows, sl_status *st) {
    return sl_npy_take(&source->npy, rows, out_rows, st);
}

static const sl_reader lines = {".txt",     "line",     1,          true,
                                lines_open, lines_scan, lines_take, lines_skip};
static const sl_reader npy = {".npy", "row", 0, false, npy_open, npy_scan, npy_take};

static const sl_reader *const readers[] = {
    &lines,
    &npy,
    &sl_reader_wav,
};

sl_code sl_source_choose_reader(sl_source *source, const sl_input_type *wanted, sl_status *st) {
    sl_feed *feed = &source->feed;
    for (size_t i = 0; i < SL_COUNT_OF(readers); i++)
        if (sl_path_ends_with(feed->name, readers[i]->extension)) source->reader = readers[i];
    if (!source->reader && sl_dtype_in(wanted->type.dtype, SL_TEXTS)) source->reader = &lines;
    if (source->reader) return SL_OK;
    SL_TRY(sl_feed_need(feed, 4, st));
    bool riff = sl_feed_size(feed) >= 4 && memcmp(sl_feed_data(feed), "RIFF", 4) == 0;
    bool numpy = sl_feed_size(feed) >= 4 && memcmp(sl_feed_data(feed) + 1, "NUM", 3) == 0;
    source->reader =
        riff || (!numpy && (wanted->pcm || wanted->sample_rate)) ? &sl_reader_wav : &npy;
    return SL_OK;
}

bool sl_path_ends_with(const char *path, const char *extension) {
    size_t size = strlen(path), tail = strlen(extension);
    return size >= tail && strcasecmp(path + size - tail, extension) == 0;
}
