#include "io/files/readers/header.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "engine/log.h"

static const char delimiters[] = ",;\t|";

char sl_delimiter_named(const char *word) {
    if (strcasecmp(word, "tab") == 0 || strcmp(word, "\\t") == 0) return '\t';
    bool valid = strlen(word) == 1 && (unsigned char)*word < 0x80 && !strchr("\"\r\n", *word);
    return (char)(valid ? *word : 0);
}

/* *out_line has no data if the file has ended. */
static sl_code await_line(sl_lines *lines, sl_string *out_line, sl_status *st) {
    *out_line = (sl_string){0};
    while (!sl_lines_next(lines, out_line)) {
        if (lines->feed->ended) return SL_OK;
        SL_TRY(sl_feed_more(lines->feed, st));
    }
    return sl_lines_check_file(lines, *out_line, st);
}

static bool is_blank(sl_string line) {
    for (size_t i = 0; i < line.size; i++)
        if (line.data[i] != ' ' && !memchr(delimiters, line.data[i], sizeof delimiters - 1))
            return false;
    return line.size <= SL_MAX_LINE_BYTES;
}

/* Excel takes a first line such as sep=; for the delimiter. */
static sl_code find_table(const sl_source *source, sl_lines *lines, sl_string *out_first,
                          char *out_stated, sl_status *st) {
    for (;; sl_lines_drop(lines)) {
        SL_TRY(await_line(lines, out_first, st));
        sl_string line = *out_first;
        if (!line.data) return SL_OK;
        if (lines->given.number <= source->dialect->skip_lines || is_blank(line)) continue;
        if (line.size != 5 || strncasecmp(line.data, "sep=", 4) != 0) return SL_OK;
        *out_stated = sl_delimiter_named((char[]){line.data[4], 0});
    }
}

static const char *delimiter_text(char delimiter) {
    static const char *const names[] = {"commas", "semicolons", "tabs", "bars"};
    return names[strchr(delimiters, delimiter) - delimiters];
}

static size_t count_unquoted(sl_string line, char mark, bool quotes) {
    size_t count = 0;
    bool quoted = false;
    for (size_t i = 0; i < line.size; i++) {
        quoted ^= quotes && line.data[i] == '"';
        count += !quoted && line.data[i] == mark;
    }
    return count;
}

/* The one that the first line has most of. That is said aloud if it has another too. */
static sl_code choose_delimiter(const sl_source *source, sl_string line, int64_t number,
                                char *out_delimiter, sl_status *st) {
    const sl_dialect *dialect = source->dialect;
    bool tabs = dialect->format ? strcmp(dialect->format, "tsv") == 0
                                : sl_path_ends_with(source->name, ".tsv");
    size_t most = 0, second = 0;
    char rival = *out_delimiter = tabs ? '\t' : ',';
    if (tabs && memchr(line.data, '\t', line.size)) return SL_OK;
    for (const char *mark = delimiters; *mark; mark++) {
        size_t count = count_unquoted(line, *mark, !dialect->no_quotes);
        if (count > most)
            second = most, rival = *out_delimiter, most = count, *out_delimiter = *mark;
        else if (count > second)
            second = count, rival = *mark;
    }
    if (second == 0) return SL_OK;
    sl_status_set(st, SL_INVALID_INPUT, "%s, line %" PRId64 " has both %s and %s", source->name,
                  number, delimiter_text(*out_delimiter), delimiter_text(rival));
    const char *option = sl_dialect_word(dialect, "--delimiter", "'delimiter'");
    /* Without a header, 1,5;2,5 has more commas, and no name would show the mistake. */
    if (second == most || dialect->no_header)
        return sl_fail(st, SL_INVALID_INPUT, "%s; say with %s which part its cells", st->text,
                       option);
    sl_log(SL_LOG_WARNING, "%s; it is read with the %s, unless %s says otherwise", st->text,
           delimiter_text(*out_delimiter), option);
    return SL_OK;
}

static sl_code await_record(sl_csv *csv, sl_status *st) {
    for (bool found;;) {
        SL_TRY(sl_csv_next(csv, &found, st));
        if (found || csv->lines->feed->ended) return SL_OK;
        SL_TRY(sl_feed_more(csv->lines->feed, st));
    }
}

static sl_code keep_names(sl_csv_header *header, const sl_csv *csv, bool numbered, sl_status *st) {
    if (csv->why.code != SL_OK) return sl_fail(st, csv->why.code, "%s", csv->why.text);
    if (csv->count > SL_MAX_COLUMNS)
        return sl_fail(st, SL_TOO_LARGE, "there are more than %d columns", SL_MAX_COLUMNS);
    header->names = sl_region_alloc(&header->region, csv->count + 1, sizeof(char *));
    if (!header->names) return sl_no_memory(st);
    for (; header->count < csv->count; header->count++) {
        sl_string name = sl_line_unpadded(sl_csv_cell(csv, header->count));
        if (!numbered && sl_line_check(name, st) != SL_OK)
            return sl_context(st, "the name of column %zu", header->count + 1);
        header->names[header->count] =
            numbered ? sl_region_format(&header->region, "%zu", header->count + 1)
                     : sl_region_format(&header->region, "%.*s", (int)name.size, name.data);
        if (!header->names[header->count]) return sl_no_memory(st);
        if (numbered || name.size > 0) header->least_cells = header->count + 1;
    }
    return SL_OK;
}

sl_code sl_csv_header_read(sl_csv_header *header, const sl_source *source, sl_lines *lines,
                           sl_csv *csv, sl_status *st) {
    const sl_dialect *dialect = source->dialect;
    sl_string first;
    char delimiter = 0;
    SL_TRY(find_table(source, lines, &first, &delimiter, st));
    header->line = lines->given.number;
    if (dialect->delimiter) delimiter = sl_delimiter_named(dialect->delimiter);
    if (first.data && !delimiter)
        SL_TRY(choose_delimiter(source, first, header->line, &delimiter, st));
    sl_lines_rewind(lines);
    sl_csv_init(csv, lines, delimiter, !dialect->no_quotes, SL_MAX_COLUMNS);
    if (!first.data) return SL_OK;
    SL_TRY(await_record(csv, st));
    if (keep_names(header, csv, dialect->no_header, st) != SL_OK)
        return sl_context(st, "%s, line %" PRId64, source->name, header->line);
    csv->most_cells = header->count;
    return SL_OK;
}
