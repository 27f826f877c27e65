/* JSON Lines: one object per row, keyed by the outputs' names. Rows of different kinds have objects
 * of their own. */
#include <jansson.h>
#include <math.h>
#include <string.h>

#include "io/files/records.h"

static int add_dumped(const char *text, size_t bytes, void *page) {
    sl_page_add(page, text, bytes);
    return 0;
}

static void put_string(sl_page *page, sl_string text) {
    json_t *string = json_stringn_nocheck(text.size ? text.data : "", text.size);
    if (!string || json_dump_callback(string, add_dumped, page, JSON_ENCODE_ANY) != 0)
        page->failed = true;
    json_decref(string);
}

static void put_element(sl_page *page, const sl_tensor *tensor, int64_t index) {
    if (tensor->dtype == SL_STRING) {
        put_string(page, ((const sl_string *)tensor->data)[index]);
    } else if (tensor->dtype == SL_BYTES) {
        sl_page_word(page, "\"");
        sl_page_base64(page, ((const sl_string *)tensor->data)[index]);
        sl_page_word(page, "\"");
    } else if (isfinite(sl_tensor_real(tensor, index))) {
        sl_page_number(page, tensor->dtype, tensor->data, index);
    } else {
        sl_page_word(page, "null");
    }
}

static void put_value(sl_page *page, const sl_tensor *tensor, int axis, int64_t start) {
    if (axis == tensor->rank) {
        put_element(page, tensor, start);
        return;
    }
    sl_page_word(page, "[");
    for (int64_t i = 0; i < tensor->shape[axis]; i++) {
        if (i > 0) sl_page_word(page, ",");
        put_value(page, tensor, axis + 1, start + i * tensor->strides[axis]);
    }
    sl_page_word(page, "]");
}

static void put_record(sl_page *page, const sl_record *record) {
    const char *opening = "{";
    SL_EACH (column, *record->columns) {
        if (column->kind != record->kind && column->kind != SL_NO_ROWS) continue;
        sl_field field = sl_field_of(column, record->outputs, record->row);
        sl_page_word(page, opening);
        opening = ",";
        put_string(page, (sl_string){column->name, strlen(column->name)});
        sl_page_word(page, ":");
        put_value(page, &field.tensor, 0, field.start);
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
