#include "io/files/records.h"

#include "engine/alloc.h"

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

static void put_records(sl_page *page, const sl_columns *columns, const sl_tensor outputs[],
                        sl_record_writer *put_record) {
    for (int kind = 0; kind < SL_MAX(columns->kinds, 1); kind++) {
        int64_t rows = sl_columns_rows(columns, outputs, kind);
        for (int64_t row = 0; row < rows && !page->failed; row++)
            put_record(page, &(sl_record){columns, outputs, kind, row});
    }
}

static void destroy_page(sl_buffer *buffer) {
    sl_free(buffer->data);
    sl_free(buffer);
}

sl_code sl_records_encode(sl_request *request, sl_record_writer *put_record, sl_status *st) {
    sl_columns columns;
    sl_page page = {.failed =
                        sl_columns_init(&columns, request->plan->graph, NULL, 0, st) != SL_OK};
    if (!page.failed) put_records(&page, &columns, request->outputs, put_record);
    sl_columns_deinit(&columns);
    sl_buffer *buffer = page.failed ? NULL : sl_alloc(sizeof *buffer);
    if (!buffer) {
        sl_free(page.bytes.items);
        return sl_no_memory(st);
    }
    *buffer = (sl_buffer){1, page.bytes.items, page.bytes.count, .destroy = destroy_page};
    request->encoded = buffer;
    return SL_OK;
}

sl_code sl_page_write(sl_page *page, sl_output *output, sl_status *st) {
    sl_code code = page->failed
                       ? sl_no_memory(st)
                       : sl_draft_write(output->drafts, page->bytes.items, page->bytes.count, st);
    sl_free(page->bytes.items);
    return code;
}

sl_code sl_records_write(sl_output *output, const sl_results *results, sl_record_writer *put_record,
                         sl_status *st) {
    /* A stream's empty last message is no row of the input. */
    if (output->begun && output->columns.kinds == 0 && results->rows == 0) return SL_OK;
    if (results->encoded)
        return sl_draft_write(output->drafts, results->encoded->data, results->encoded->bytes, st);
    sl_page page = {0};
    put_records(&page, &output->columns, results->tensors, put_record);
    return sl_page_write(&page, output, st);
}
