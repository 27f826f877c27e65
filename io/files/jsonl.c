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

static void put_name(sl_page *page, const char *name) {
    sl_page_json_text(page, name);
    sl_page_word(page, ":");
}

/* Each is followed by a comma. */
static void put_kept(sl_page *page, const sl_output *output, const sl_haul *haul, int64_t row) {
    for (size_t i = 0; haul && i < output->kept.count; i++) {
        sl_kept kept = sl_haul_kept(haul, i, row);
        put_name(page, output->kept.items[i]);
        if (kept.kind == SL_KEPT_TEXT)
            sl_page_json_string(page, kept.text);
        else
            sl_page_add(page, kept.text.data, kept.text.size);
        sl_page_word(page, kept.kind == SL_KEPT_NOTHING ? "null," : ",");
    }
}

static void amend(sl_output *output, sl_string line, const sl_haul *haul, int64_t row) {
    sl_page_word(&output->pending, "{");
    put_kept(&output->pending, output, haul, row);
    sl_page_add(&output->pending, line.data + 1, line.size - 1);
}

static sl_code write_rows(sl_output *output, const sl_results *results, sl_status *st) {
    return sl_records_write(output, results, put_record, output->kept.count ? amend : NULL, st);
}

void sl_put_json_error(sl_page *page, const sl_output *output, const sl_results *results,
                       const char *error) {
    put_kept(page, output, results->haul, results->first_row);
    put_name(page, output->error_name);
    sl_page_json_text(page, error);
    sl_page_word(page, "}\n");
}

static sl_code write_error(sl_output *output, const sl_results *results, const char *error,
                           sl_status *st) {
    (void)st;
    sl_page_word(&output->pending, "{");
    sl_put_json_error(&output->pending, output, results, error);
    return SL_OK;
}

const sl_writer sl_writer_jsonl = {
    .extension = ".jsonl", .encode = encode, .write = write_rows, .write_error = write_error};
