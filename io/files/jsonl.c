/* JSON Lines: one object per row, keyed by the outputs' names. Rows of different kinds have objects
 * of their own. */
#include "io/files/records.h"

static void put_record(sl_page *page, const sl_record *record) {
    const char *opening = "{";
    SL_EACH (column, *record->columns) {
        if (column->kind != record->kind && column->kind != SL_NO_ROWS) continue;
        sl_field field = sl_field_of(column, record->outputs, record->row);
        sl_page_word(page, opening);
        opening = ",";
        sl_page_json_text(page, column->name);
        sl_page_word(page, ":");
        sl_page_json_tensor(page, &field.tensor, 0, field.start);
    }
    sl_page_word(page, "}\n");
}

static sl_code encode(sl_request *request, sl_status *st) {
    return sl_records_encode(request, put_record, st);
}

static sl_code write_rows(sl_output *output, const sl_results *results, sl_status *st) {
    return sl_records_write(output, results, put_record, st);
}

const sl_writer sl_writer_jsonl = {.extension = ".jsonl", .encode = encode, .write = write_rows};
