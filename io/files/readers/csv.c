/* CSV and TSV: a row is a record that is not blank. */
#include <inttypes.h>
#include <string.h>

#include "formats/data/number_read.h"
#include "io/files/readers/header.h"
#include "io/files/readers/shelf.h"

typedef struct {
    sl_lines lines;
    sl_csv csv;
    sl_csv_header header;
    bool pending; /* the parser's record is still to be shelved */
    char mark;    /* decimal; 0 until a number shows it */
} table;

static sl_code open_csv(sl_source *source, sl_status *st) {
    const sl_dialect *dialect = source->dialect;
    table *t = source->state;
    t->lines.feed = &source->feed;
    sl_shelf_open(source, SL_I64);
    SL_TRY(sl_csv_header_read(&t->header, source, &t->lines, &t->csv, st));
    if (t->header.count == 0 && dialect->no_header) return SL_OK;
    if (t->header.count == 0)
        return sl_fail(st, SL_INVALID_INPUT,
                       "%s is empty; expected a header that names its columns", source->name);
    t->pending = dialect->no_header;
    /* Spreadsheets use semicolons where the comma is the decimal mark, but so do other programs. */
    if (csv_get_delim(&t->csv.parser) != ';') t->mark = '.';
    if (dialect->decimal) t->mark = *dialect->decimal;
    return sl_csv_header_serve(&t->header, source, st);
}

static sl_code refuse_number(const sl_source *source, sl_number_outcome outcome, sl_string cell,
                             sl_dtype dtype, sl_status *st) {
    const sl_text shown = sl_excerpt(cell);
    const char *option = sl_dialect_word(source->dialect, "--decimal", "'decimal'");
    if (cell.size == 0) return sl_fail(st, SL_INVALID_INPUT, "it is empty; expected a number");
    if (outcome == SL_NUMBER_UNFIT)
        return sl_fail(st, SL_INVALID_INPUT, "%s does not fit in %s", shown.text,
                       sl_dtype_name(dtype));
    if (outcome == SL_NUMBER_AMBIGUOUS)
        return sl_fail(st, SL_INVALID_INPUT,
                       "%s may have a decimal or a thousands mark; give the decimal one with %s",
                       shown.text, option);
    if (outcome == SL_NUMBER_OTHER_MARK)
        return sl_fail(st, SL_INVALID_INPUT,
                       "%s is not a number while the decimal mark is '%c'; %s sets that, and "
                       "thousands marks are not read",
                       shown.text, ((const table *)source->state)->mark, option);
    return sl_fail(st, SL_INVALID_INPUT, "%s is not %s", shown.text,
                   dtype == SL_BOOL ? "true, false, 0 or 1" : "a plain number, such as -1234.5");
}

static sl_code add_cell(sl_source *source, sl_pick *pick, sl_string cell, sl_status *st) {
    if (sl_dtype_in(pick->type.dtype, SL_TEXTS)) {
        SL_TRY(sl_line_check(cell, st));
        if (pick->wanted)
            sl_pick_text(pick, cell);
        else
            sl_pick_keep(pick, SL_KEPT_TEXT, cell);
        return SL_OK;
    }
    void *room = sl_pick_number(pick);
    if (!room) return sl_no_memory(st);
    cell = sl_line_unpadded(cell);
    sl_number_outcome outcome =
        sl_number_read(cell, &((table *)source->state)->mark, pick->type.dtype, room);
    return outcome == SL_NUMBER_READ ? SL_OK
                                     : refuse_number(source, outcome, cell, pick->type.dtype, st);
}

static sl_code add_cells(sl_source *source, sl_pick *pick, sl_status *st) {
    const table *t = source->state;
    SL_EACH (cell, pick->cells) {
        const char *name = t->header.names[*cell];
        if (add_cell(source, pick, sl_csv_cell(&t->csv, *cell), st) != SL_OK)
            return sl_context(st, "column %s", sl_excerpt((sl_string){name, strlen(name)}).text);
    }
    return SL_OK;
}

/* With another number of cells, none can be trusted to stand in its column. */
static sl_code check_record(const sl_source *source, sl_status *st) {
    const table *t = source->state;
    const sl_csv *csv = &t->csv;
    if (csv->why.code == SL_INVALID_INPUT)
        return sl_fail(st, SL_INVALID_INPUT, "%s. If this file quotes nothing, add %s",
                       csv->why.text,
                       sl_dialect_word(source->dialect, "--no-quotes", "'quotes: false'"));
    if (csv->why.code != SL_OK) return sl_fail(st, csv->why.code, "%s", csv->why.text);
    if (csv->count >= t->header.least_cells && csv->count <= t->header.count) return SL_OK;
    sl_text hint = {""};
    if (t->lines.given.number > csv->line)
        sl_text_append(&hint, "; its quotes make it end in line %" PRId64, t->lines.given.number);
    else if (csv->count > t->header.count)
        sl_text_append(&hint, "; a cell that holds the delimiter needs quotes");
    return sl_fail(st, SL_INVALID_INPUT, "it has %zu cell%s, but line %" PRId64 " has %zu%s",
                   csv->count, csv->count == 1 ? "" : "s", t->header.line, t->header.count,
                   hint.text);
}

/* A bad row still has its id, where that is sure to be the right cell. */
static sl_code add_record(sl_source *source, sl_status *st) {
    const table *t = source->state;
    sl_status why, later;
    why.code = check_record(source, &why);
    bool aligned = why.code == SL_OK, parted = t->csv.count > 1 || t->csv.why.code != SL_OK;
    SL_EACH (pick, source->picks) {
        if (why.code == SL_OK)
            why.code = add_cells(source, pick, &why);
        else if (!pick->wanted &&
                 (aligned || (pick->cells.items[0] == 0 && parted && t->csv.count > 0)))
            add_cells(source, pick, &later);
    }
    return sl_shelve(source, t->csv.line, &why, st);
}

static sl_code scan(sl_source *source, int64_t wanted, sl_status *st) {
    table *t = source->state;
    for (; sl_shelf_has_room(source, wanted); t->pending = false) {
        if (!t->pending && t->header.count > 0) SL_TRY(sl_csv_next(&t->csv, &t->pending, st));
        if (!t->pending) {
            source->complete = source->feed.ended;
            break;
        }
        if (!t->csv.blank) SL_TRY(add_record(source, st));
    }
    return SL_OK;
}

static void close_csv(sl_source *source) {
    table *t = source->state;
    sl_csv_deinit(&t->csv);
    sl_region_deinit(&t->header.region);
}

const sl_reader sl_reader_csv = {.unit = "line",
                                 .records = true,
                                 .columns = true,
                                 .state_bytes = sizeof(table),
                                 .open = open_csv,
                                 .scan = scan,
                                 .take = sl_shelf_take,
                                 .close = close_csv};
