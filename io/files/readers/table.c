/* The input formats, and which one a file has. */
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "engine/log.h"
#include "io/files/readers/header.h"

const char *const sl_input_formats[] = {"lines", "csv", "tsv", "jsonl", "files", NULL};
const char *const sl_decimal_marks[] = {".", ",", NULL};

/* As the formats above. */
static const sl_reader *const formats[] = {&sl_reader_lines, &sl_reader_csv, &sl_reader_csv,
                                           &sl_reader_jsonl, &sl_reader_pictures};

static const struct {
    const char *extension;
    const sl_reader *reader;
    bool binary; /* so that no format that is named for the other files applies to it */
} extensions[] = {
    {".txt", &sl_reader_lines},     {".csv", &sl_reader_csv},      {".tsv", &sl_reader_csv},
    {".jsonl", &sl_reader_jsonl},   {".ndjson", &sl_reader_jsonl}, {".npy", &sl_reader_npy, true},
    {".wav", &sl_reader_wav, true},
};

bool sl_path_ends_with(const char *path, const char *extension) {
    size_t size = strlen(path), tail = strlen(extension);
    return size >= tail && strcasecmp(path + size - tail, extension) == 0;
}

/* Also the kinds that no operator decodes: each is better told of than left out. */
bool sl_path_is_picture(const char *path) {
    static const char *const kinds[] = {".jpg", ".jpeg", ".jpe",  ".jfif", ".png",  ".gif", ".bmp",
                                        ".tif", ".tiff", ".webp", ".heic", ".heif", ".avif"};
    for (size_t i = 0; i < SL_COUNT_OF(kinds); i++)
        if (sl_path_ends_with(path, kinds[i])) return true;
    return false;
}

bool sl_path_is_folder(const char *path) {
    struct stat file;
    return strcmp(path, "-") != 0 && stat(path, &file) == 0 && S_ISDIR(file.st_mode);
}

static int index_of(const char *word, const char *const words[]) {
    for (int i = 0; words[i]; i++)
        if (strcmp(word, words[i]) == 0) return i;
    return -1;
}

sl_code sl_dialect_check(const sl_dialect *dialect, sl_status *st) {
    const char *dashes = sl_dialect_word(dialect, "--", "");
    if (dialect->format && index_of(dialect->format, sl_input_formats) < 0)
        return sl_fail(st, SL_INVALID_INPUT,
                       "%sformat: expected lines, csv, tsv, jsonl or files, got '%.60s'", dashes,
                       dialect->format);
    if (dialect->decimal && index_of(dialect->decimal, sl_decimal_marks) < 0)
        return sl_fail(st, SL_INVALID_INPUT, "%sdecimal: expected '.' or ',', got '%.60s'", dashes,
                       dialect->decimal);
    if (dialect->delimiter && !sl_delimiter_named(dialect->delimiter))
        return sl_fail(st, SL_INVALID_INPUT,
                       "%sdelimiter: expected 'tab', or one ASCII character other than a quote or "
                       "a line break, got '%.60s'",
                       dashes, dialect->delimiter);
    return SL_OK;
}

const sl_reader *sl_reader_named(const char *path, const sl_dialect *dialect) {
    if (sl_path_is_folder(path) || sl_path_is_picture(path)) return &sl_reader_pictures;
    for (size_t i = 0; i < SL_COUNT_OF(extensions); i++)
        if (sl_path_ends_with(path, extensions[i].extension) &&
            (extensions[i].binary || !dialect->format))
            return extensions[i].reader;
    return dialect->format ? formats[index_of(dialect->format, sl_input_formats)] : NULL;
}

/* Waits for no byte after the first that differs. */
static sl_code begins_with(sl_feed *feed, size_t at, const char *start, bool *out_does,
                           sl_status *st) {
    for (*out_does = true; *out_does && *start; start++, at++) {
        SL_TRY(sl_feed_need(feed, at + 1, st));
        *out_does = sl_feed_size(feed) > at && sl_feed_data(feed)[at] == *start;
    }
    return SL_OK;
}

static sl_code choose_table(sl_source *source, sl_status *st) {
    bool marked, object;
    SL_TRY(begins_with(&source->feed, 0, "\xef\xbb\xbf", &marked, st));
    SL_TRY(begins_with(&source->feed, marked ? 3 : 0, "{", &object, st));
    source->reader =
        object || sl_path_ends_with(source->name, ".json") ? &sl_reader_jsonl : &sl_reader_csv;
    return SL_OK;
}

static sl_code choose_for_text(sl_source *source, sl_status *st) {
    bool jpeg = false, png = false;
    if (source->picks.items->wanted->type.dtype == SL_BYTES) {
        SL_TRY(begins_with(&source->feed, 0, "\xff\xd8\xff", &jpeg, st));
        SL_TRY(begins_with(&source->feed, 0, "\x89PNG", &png, st));
    }
    source->reader = jpeg || png ? &sl_reader_pictures : &sl_reader_lines;
    if (sl_path_ends_with(source->name, ".json"))
        sl_log(SL_LOG_WARNING, "%s is read as plain text, a row per line; for JSON Lines, add %s",
               source->name, sl_dialect_word(source->dialect, "--format jsonl", "'format: jsonl'"));
    return SL_OK;
}

sl_code sl_source_choose_reader(sl_source *source, sl_status *st) {
    const sl_input_type *wanted = source->picks.items->wanted;
    if (source->has_columns) return choose_table(source, st);
    if (sl_dtype_in(wanted->type.dtype, SL_TEXTS)) return choose_for_text(source, st);
    bool riff, numpy;
    SL_TRY(begins_with(&source->feed, 0, "RIFF", &riff, st));
    SL_TRY(begins_with(&source->feed, 1, "NUM", &numpy, st));
    bool sound = riff || (!numpy && (wanted->pcm || wanted->sample_rate));
    source->reader = sound ? &sl_reader_wav : &sl_reader_npy;
    return SL_OK;
}
