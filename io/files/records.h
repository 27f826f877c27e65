/* What the formats with one line of text per row share. */
#pragma once

#include "io/files/output.h"

/* Text being built. A zeroed one is empty; after memory has run out, adding to it does nothing. */
typedef struct {
    SL_ARRAY(char) bytes;
    bool failed;
} sl_page;

/* Room for `bytes` more at the end, or NULL. The caller adds what it used to bytes.count. */
char *sl_page_room(sl_page *page, size_t bytes);
void sl_page_add(sl_page *page, const char *text, size_t bytes);
void sl_page_word(sl_page *page, const char *word);
void sl_page_number(sl_page *page, sl_dtype dtype, const void *data, int64_t index);
void sl_page_base64(sl_page *page, sl_string bytes);

/* One row of an output, without the axis of rows; for an output without rows, all of it. */
typedef struct {
    sl_tensor tensor; /* borrowed, with strides */
    int64_t start;    /* the index of its first element */
} sl_field;

sl_field sl_field_of(const sl_graph *graph, const sl_tensor outputs[], size_t index, int64_t row);

typedef void sl_record_writer(sl_page *page, const sl_request *request, int64_t row);

/* Sets request->encoded to a record for each row, or to a single one if no output has rows. */
sl_code sl_records_encode(sl_request *request, sl_record_writer *record, sl_status *st);
sl_code sl_records_write(sl_output *output, const sl_results *results, sl_status *st);
