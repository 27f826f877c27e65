/* What the formats with one line of text per row share. */
#pragma once

#include "formats/data/page.h"
#include "io/files/output.h"

/* One row of an output, without the axis of rows; for an output without rows, all of it. */
typedef struct {
    sl_tensor tensor; /* borrowed, with strides */
    int64_t start;    /* the index of its first element */
} sl_field;

sl_field sl_field_of(const sl_column *column, const sl_tensor outputs[], int64_t row);

/* One line: a row of the columns of one kind, and the columns without rows. */
typedef struct {
    const sl_columns *columns;
    const sl_tensor *outputs;
    int kind;
    int64_t row;
} sl_record;

typedef void sl_record_writer(sl_page *page, const sl_record *record);

/* Adds a line that is complete but for what only the output knows of, such as the kept columns of
 * the haul's row. Without a haul, the line is not of one of the input's rows. */
typedef void sl_record_amender(sl_output *output, sl_string line, const sl_haul *haul, int64_t row);

/* Sets request->encoded to a record for each row of each kind, or to a single one if no output has
 * rows. */
sl_code sl_records_encode(sl_request *request, sl_record_writer *put_record, sl_status *st);
/* Adds those records to the output's text; through `amend` unless that is NULL. */
sl_code sl_records_write(sl_output *output, const sl_results *results, sl_record_writer *put_record,
                         sl_record_amender *amend, sl_status *st);

/* The kept columns of a bad row and its error, as the rest of a JSON object and its line. */
void sl_put_json_error(sl_page *page, const sl_output *output, const sl_results *results,
                       const char *error);
