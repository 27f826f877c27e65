#include "io/files/records.h"

#include <string.h>

#include "engine/alloc.h"
#include "formats/data/number.h"

char *sl_page_room(sl_page *page, size_t bytes) {
    page->failed = page->failed || !sl_array_reserve(&page->bytes, page->bytes.count + bytes + 1);
    return page->failed ? NULL : page->bytes.items + page->bytes.count;
}

void sl_page_add(sl_page *page, const char *text, size_t bytes) {
    char *room = sl_page_room(page, bytes);
    if (!room || bytes == 0) return;
    memcpy(room, text, bytes);
    page->bytes.count += bytes;
}

void sl_page_word(sl_page *page, const char *word) { sl_page_add(page, word, strlen(word)); }

void sl_page_number(sl_page *page, sl_dtype dtype, const void *data, int64_t index) {
    char *room = sl_page_room(page, SL_NUMBER_TEXT_BYTES);
    if (room) page->bytes.count += sl_number_text(dtype, data, index, room);
}

void sl_page_base64(sl_page *page, sl_string bytes) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < bytes.size; at += 3) {
        size_t count = SL_MIN(bytes.size - at, 3);
        uint32_t bits = 0;
        for (size_t i = 0; i < count; i++)
            bits |= (uint32_t)(uint8_t)bytes.data[at + i] << (16 - 8 * i);
        char group[] = "====";
        for (size_t i = 0; i <= count; i++) group[i] = digits[bits >> (18 - 6 * i) & 63];
        sl_page_word(page, group);
    }
}

sl_field sl_field_of(const sl_graph *graph, const sl_tensor outputs[], size_t index, int64_t row) {
    sl_field field = {.tensor = outputs[index]};
    sl_tensor *tensor = &field.tensor;
    int row_axis = sl_output_row_axis(graph, index);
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

static int64_t count_records(const sl_request *request) {
    int64_t records = INT64_MAX;
    for (size_t i = 0; i < request->plan->graph->outputs.count; i++) {
        int axis = sl_output_row_axis(request->plan->graph, i);
        if (axis != SL_NO_ROWS) records = SL_MIN(records, request->outputs[i].shape[axis]);
    }
    return records == INT64_MAX ? 1 : records;
}

static void destroy_page(sl_buffer *buffer) {
    sl_free(buffer->data);
    sl_free(buffer);
}

sl_code sl_records_encode(sl_request *request, sl_record_writer *record, sl_status *st) {
    sl_page page = {0};
    for (int64_t row = 0, rows = count_records(request); row < rows && !page.failed; row++)
        record(&page, request, row);
    sl_buffer *buffer = page.failed ? NULL : sl_alloc(sizeof *buffer);
    if (!buffer) {
        sl_free(page.bytes.items);
        return sl_no_memory(st);
    }
    *buffer = (sl_buffer){1, page.bytes.items, page.bytes.count, .destroy = destroy_page};
    request->encoded = buffer;
    return SL_OK;
}

sl_code sl_records_write(sl_output *output, const sl_results *results, sl_status *st) {
    return sl_draft_write(&output->drafts[0], results->encoded->data, results->encoded->bytes, st);
}
