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

/* Sets request->encoded to a record for each row of each kind, or to a single one if no output has
 * rows. */
sl_code sl_records_encode(sl_request *request, sl_record_writer *put_record, sl_status *st);
sl_code sl_records_write(sl_output *output, const sl_results *results, sl_record_writer *put_record,
                         sl_status *st);
/* Writes the page to the output's one draft, and frees it. */
sl_code sl_page_write(sl_page *page, sl_output *output, sl_status *st);
