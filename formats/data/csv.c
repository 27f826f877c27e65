/* libcsv gets one line at a time, so that records have line numbers. A record's lines stay in the
 * feed until it is complete: if a quote was left open, those that it swallowed are read again. */
#include "formats/data/csv.h"

#include "engine/alloc.h"

enum { NO_QUOTE = 0xff, GROWTH_BYTES = 256 << 10 }; /* UTF-8 never has that byte */

void sl_csv_init(sl_csv *csv, sl_lines *lines, char delimiter, bool quotes, size_t most_cells) {
    *csv = (sl_csv){lines, most_cells};
    csv_init(&csv->parser, CSV_STRICT | CSV_EMPTY_IS_NULL);
    csv_set_delim(&csv->parser, (unsigned char)delimiter);
    csv_set_quote(&csv->parser, quotes ? CSV_QUOTE : NO_QUOTE);
    csv_set_realloc_func(&csv->parser, sl_realloc);
    csv_set_free_func(&csv->parser, sl_free);
    csv_set_blk_size(&csv->parser, GROWTH_BYTES);
}

void sl_csv_deinit(sl_csv *csv) {
    csv_free(&csv->parser);
    sl_free(csv->text.bytes.items);
    sl_free(csv->ends.items);
    *csv = (sl_csv){0};
}

sl_string sl_csv_cell(const sl_csv *csv, size_t index) {
    if (index >= csv->ends.count) return (sl_string){"", 0};
    size_t start = index ? csv->ends.items[index - 1] : 0;
    return (sl_string){csv->text.bytes.items + start, csv->ends.items[index] - start};
}

/* A lone "" is how writers keep an empty text from being a blank line. */
static void add_cell(void *text, size_t size, void *context) {
    sl_csv *csv = context;
    csv->count++;
    csv->filled |= size > 0;
    csv->blank = !csv->filled && (csv->count > 1 || !text);
    if (csv->count > csv->most_cells) return;
    sl_page_add(&csv->text, text, size);
    csv->text.failed |= !sl_array_push(&csv->ends, csv->text.bytes.count);
}

/* Strict mode notices text after a closing quote, which is how a quote that was left open shows.
 * It also refuses the quote of `5" disk`, which is let through. */
static bool parse(sl_csv *csv, sl_string text) {
    struct csv_parser *parser = &csv->parser;
    for (size_t at = 0;; at++) {
        at += csv_parse(parser, text.data + at, text.size - at, add_cell, NULL, csv);
        if (at == text.size) return true;
        csv->text.failed |= csv_error(parser) != CSV_EPARSE;
        if (csv->text.failed || parser->quoted) return false;
        csv_set_opts(parser, CSV_EMPTY_IS_NULL);
        csv_parse(parser, text.data + at, 1, add_cell, NULL, csv);
        csv_set_opts(parser, CSV_STRICT | CSV_EMPTY_IS_NULL);
    }
}

static void begin_record(sl_csv *csv) {
    csv->line = csv->lines->given.number;
    csv->count = csv->ends.count = csv->text.bytes.count = 0;
    csv->blank = csv->inside = true;
    csv->filled = false;
    csv->why.code = SL_OK;
}

static void end_record(sl_csv *csv) {
    sl_lines_drop(csv->lines);
    csv->inside = false;
}

static void give_up(sl_csv *csv, const char *why) {
    sl_string first;
    csv_fini(&csv->parser, NULL, NULL, NULL);
    sl_lines_rewind(csv->lines);
    sl_lines_next(csv->lines, &first);
    if (first.size > SL_MAX_LINE_BYTES)
        sl_line_check(first, &csv->why);
    else
        sl_status_set(&csv->why, SL_INVALID_INPUT, "%s", why);
    csv->blank = false;
    end_record(csv);
}

static const char unclosed[] = "a quote is opened and not closed";

static void add_line(sl_csv *csv, sl_string line) {
    bool first = !csv->inside;
    if (first) begin_record(csv);
    bool too_long =
        first ? line.size > SL_MAX_LINE_BYTES : csv->lines->given.bytes > SL_MAX_LINE_BYTES;
    if (too_long)
        give_up(csv, "a quote is opened and not closed within the limit of 16 MiB");
    else if (!parse(csv, line) || !parse(csv, (sl_string){"\n", 1}))
        give_up(csv, first ? "text follows the quote that closes a cell; inside a quoted cell, a "
                             "quote is written twice"
                           : unclosed);
    else if (!csv->parser.quoted)
        end_record(csv);
    else if (csv->count > csv->most_cells)
        give_up(csv, unclosed);
}

sl_code sl_csv_next(sl_csv *csv, bool *out_found, sl_status *st) {
    *out_found = false;
    for (sl_string line; !*out_found && sl_lines_next(csv->lines, &line);) {
        add_line(csv, line);
        *out_found = !csv->inside;
    }
    if (csv->inside && csv->lines->feed->ended) {
        give_up(csv, unclosed);
        *out_found = true;
    }
    return csv->text.failed ? sl_no_memory(st) : SL_OK;
}
