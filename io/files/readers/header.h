/* The header of a CSV file: its delimiter, its columns' names, and which of them each pick takes.
 */
#pragma once

#include "engine/region.h"
#include "formats/data/csv.h"
#include "io/files/reader.h"

enum { SL_MAX_COLUMNS = 1 << 20 };

/* A zeroed one is empty. Without a header in the file, the names are 1, 2, 3 and so on. */
typedef struct {
    int64_t line;
    const char **names;
    size_t count;
    size_t least_cells; /* of a row, which may leave out last columns that have no name */
    sl_region region;
} sl_csv_header;

/* The character that a user's word for it stands for, or 0. */
char sl_delimiter_named(const char *word);

/* Waits for the first line of the table, and starts the parser there with the file's delimiter.
 * The header has no columns if the file ends before that. */
sl_code sl_csv_header_read(sl_csv_header *header, const sl_source *source, sl_lines *lines,
                           sl_csv *csv, sl_status *st);
/* Sets the picks' cells and types. */
sl_code sl_csv_header_serve(const sl_csv_header *header, sl_source *source, sl_status *st);
