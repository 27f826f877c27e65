/* The records of a CSV or TSV file, through libcsv. Spaces around a cell that is not quoted are
 * dropped, a quote inside such a cell is a character like any other, and a line break inside a
 * quoted one becomes LF. */
#pragma once

#include <csv.h>

#include "formats/data/lines.h"
#include "formats/data/page.h"

typedef struct {
    sl_lines *lines;
    size_t most_cells; /* further ones are only counted; its owner may change it between records */

    /* The last record. */
    int64_t line;  /* on which it begins */
    size_t count;  /* of its cells */
    bool blank;    /* it has nothing but delimiters and spaces */
    sl_status why; /* it is bad; then it is its first line alone, and has only the cells before */

    struct csv_parser parser;
    sl_page text;
    SL_ARRAY(size_t) ends;
    bool inside; /* of a record */
    bool filled; /* some cell of it has text */
} sl_csv;

/* Without `quotes`, no character quotes a cell. Deinit accepts a zeroed one. */
void sl_csv_init(sl_csv *csv, sl_lines *lines, char delimiter, bool quotes, size_t most_cells);
void sl_csv_deinit(sl_csv *csv);

/* Parses the next record, if the feed holds all of it. It does not read, so without a record the
 * file has ended only if the feed has. It fails only for lack of memory. */
sl_code sl_csv_next(sl_csv *csv, bool *out_found, sl_status *st);
/* Unchecked, and empty past the last. */
sl_string sl_csv_cell(const sl_csv *csv, size_t index);
