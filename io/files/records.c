#include "io/files/records.h"

#include "engine/alloc.h"

enum { COPIED_BYTES = 16 << 10 }; /* less is not worth a write of its own */

sl_field sl_field_of(const sl_column *column, const sl_tensor outputs[], int64_t row) {
    sl_field field = {.tensor = outputs[column->index]};
    sl_tensor *tensor = &field.tensor;
    int row_axis = column->row_axis;
    if (row_axis == SL_NO_ROWS) return field;
    field.start = row * tensor->strides[row_axis];
    tensor->layout = SL_STRIDED;
    tensor->rank--;
    for (int axis = row_axis; axis < tensor->rank; axis++) {
        tensor->shape[axis] = tensor->shape[axis + 1];
        tensor->strides[axis] = tensor->strides[axis + 1];
    }
    return field;
}

typedef struct {
    sl_buffer text;
    SL_ARRAY(size_t) ends; /* of the records */
} encoding;

static void destroy_encoding(sl_buffer *text) {
    encoding *e = SL_CONTAINER_OF(text, encoding, text);
    sl_free(e->text.data);
    sl_free(e->ends.items);
    sl_free(e);
}

/* NULL without memory. */
static sl_buffer *encode(const sl_columns *columns, const sl_tensor outputs[],
                         sl_record_writer *put_record) {
    encoding *e = sl_calloc(1, sizeof *e);
    if (!e) return NULL;
    sl_page page = {0};
    for (int kind = 0; kind < SL_MAX(columns->kinds, 1); kind++) {
        int64_t rows = sl_columns_rows(columns, outputs, kind);
        for (int64_t row = 0; row < rows && !page.failed; row++) {
            put_record(&page, &(sl_record){columns, outputs, kind, row});
            page.failed |= !sl_array_push(&e->ends, page.bytes.count);
        }
    }
    e->text = (sl_buffer){1, page.bytes.items, page.bytes.count, .destroy = destroy_encoding};
    if (!page.failed) return &e->text;
    destroy_encoding(&e->text);
    return NULL;
}

sl_code sl_records_encode(sl_request *request, sl_record_writer *put_record, sl_status *st) {
    sl_columns columns;
    bool known = sl_columns_init(&columns, request->plan->graph, NULL, 0, st) == SL_OK;
    request->encoded = known ? encode(&columns, request->outputs, put_record) : NULL;
    sl_columns_deinit(&columns);
    return request->encoded ? SL_OK : sl_no_memory(st);
}

static void amend_each(sl_output *output, const sl_results *results, const encoding *e,
                       sl_record_amender *amend) {
    const sl_columns *columns = &output->columns;
    const size_t *end = e->ends.items;
    size_t start = 0;
    for (int kind = 0; kind < SL_MAX(columns->kinds, 1); kind++) {
        bool aligned = columns->aligned && columns->aligned->kind == kind;
        int64_t rows = sl_columns_rows(columns, results->tensors, kind);
        for (int64_t row = 0; row < rows; row++, start = *end++)
            amend(output, (sl_string){(const char *)e->text.data + start, *end - start},
                  aligned ? results->haul : NULL, results->first_row + row);
    }
}

sl_code sl_records_write(sl_output *output, const sl_results *results, sl_record_writer *put_record,
                         sl_record_amender *amend, sl_status *st) {
    /* A stream's empty last message is no row of the input. */
    if (output->begun && output->columns.kinds == 0 && results->rows == 0) return SL_OK;
    sl_buffer *text = results->encoded ? sl_buffer_retain(results->encoded)
                                       : encode(&output->columns, results->tensors, put_record);
    if (!text) return sl_no_memory(st);
    sl_code code = SL_OK;
    if (amend)
        amend_each(output, results, SL_CONTAINER_OF(text, encoding, text), amend);
    else if (text->bytes < COPIED_BYTES)
        sl_page_add(&output->pending, text->data, text->bytes);
    else if ((code = sl_output_flush(output, st)) == SL_OK)
        code = sl_draft_write(output->drafts, text->data, text->bytes, st);
    sl_buffer_release(text);
    return code;
}
