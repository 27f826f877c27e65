/* CSV: a header, and one line per row with a column per element. */
#include <csv.h>
#include <inttypes.h>
#include <string.h>

#include "engine/alloc.h"
#include "io/files/records.h"

/* Spreadsheets run a cell that starts like a formula even if it is quoted; an apostrophe stops
 * them. */
static void put_text(sl_page *page, const sl_page *plain) {
    const char *text = plain->bytes.items;
    size_t size = plain->bytes.count;
    page->failed |= plain->failed;
    char *room = sl_page_room(page, 2 * size + 3);
    if (!room) return;
    bool formula = size > 0 && text[0] != 0 && strchr("=+-@\t\r", text[0]);
    page->bytes.count += formula + csv_write(room + formula, 2 * size + 2, size ? text : "", size);
    if (formula) room[0] = '"', room[1] = '\'';
}

/* Writes the cell of the element at `place`, which is element `index` of the data. */
typedef void cell_writer(sl_page *page, const char *name, const sl_tensor *tensor, int64_t index,
                         const int64_t place[]);

static void put_element(sl_page *page, const char *name, const sl_tensor *tensor, int64_t index,
                        const int64_t place[]) {
    (void)name, (void)place;
    if (!sl_dtype_in(tensor->dtype, SL_TEXTS)) {
        sl_page_number(page, tensor->dtype, tensor->data, index);
        return;
    }
    sl_string text = ((const sl_string *)tensor->data)[index];
    sl_page plain = {0};
    if (tensor->dtype == SL_BYTES)
        sl_page_base64(&plain, text);
    else
        sl_page_add(&plain, text.data, text.size);
    put_text(page, &plain);
    sl_free(plain.bytes.items);
}

static void put_title(sl_page *page, const char *name, const sl_tensor *tensor, int64_t index,
                      const int64_t place[]) {
    (void)index;
    sl_page plain = {0};
    sl_page_word(&plain, name);
    for (int axis = 0; axis < tensor->rank; axis++) {
        sl_page_word(&plain, "[");
        sl_page_number(&plain, SL_I64, place, axis);
        sl_page_word(&plain, "]");
    }
    put_text(page, &plain);
    sl_free(plain.bytes.items);
}

static void put_line(sl_page *page, const sl_graph *graph, const sl_tensor outputs[], int64_t row,
                     cell_writer *put_cell) {
    bool first = true;
    for (size_t i = 0; i < graph->outputs.count; i++) {
        sl_field field = sl_field_of(graph, outputs, i, row);
        const sl_tensor *tensor = &field.tensor;
        int64_t place[SL_MAX_RANK] = {0}, index = field.start;
        for (int64_t left = sl_tensor_count(tensor); left > 0; left--) {
            if (!first) sl_page_word(page, ",");
            first = false;
            put_cell(page, graph->outputs.items[i].name, tensor, index, place);
            for (int axis = tensor->rank - 1; axis >= 0; axis--) {
                index += tensor->strides[axis];
                if (++place[axis] < tensor->shape[axis]) break;
                index -= place[axis] * tensor->strides[axis];
                place[axis] = 0;
            }
        }
    }
    sl_page_word(page, "\n");
}

static void put_record(sl_page *page, const sl_request *request, int64_t row) {
    put_line(page, request->plan->graph, request->outputs, row, put_element);
}

static sl_code encode(sl_request *request, sl_status *st) {
    return sl_records_encode(request, put_record, st);
}

/* The first results decide the columns; their fields' shapes are the output's state. */
static sl_code write_header(sl_output *output, const sl_results *results, sl_status *st) {
    const sl_graph *graph = output->graph;
    sl_tensor *columns = output->state = sl_calloc(graph->outputs.count + 1, sizeof *columns);
    if (!columns) return sl_no_memory(st);
    for (size_t i = 0; i < graph->outputs.count; i++) {
        sl_tensor row = sl_field_of(graph, results->tensors, i, 0).tensor;
        columns[i] = sl_tensor_shaped(row.dtype, row.rank, row.shape);
    }
    sl_page page = {0};
    put_line(&page, graph, results->tensors, 0, put_title);
    sl_code code = page.failed
                       ? sl_no_memory(st)
                       : sl_draft_write(&output->drafts[0], page.bytes.items, page.bytes.count, st);
    sl_free(page.bytes.items);
    return code;
}

static sl_code write_rows(sl_output *output, const sl_results *results, sl_status *st) {
    if (!output->begun) SL_TRY(write_header(output, results, st));
    const sl_tensor *columns = output->state;
    for (size_t i = 0; i < output->graph->outputs.count; i++) {
        sl_tensor row = sl_field_of(output->graph, results->tensors, i, 0).tensor;
        if (!sl_tensor_same_shape(&row, &columns[i]))
            return sl_fail(st, SL_INVALID_INPUT,
                           "%s: output '%s' has shape %s in row 0 but %s in row %" PRId64
                           ", and CSV has fixed columns; write .jsonl or a folder instead",
                           output->path, output->graph->outputs.items[i].name,
                           sl_shape_text(NULL, &columns[i]).text, sl_shape_text(NULL, &row).text,
                           results->first_row);
    }
    return sl_records_write(output, results, st);
}

const sl_writer sl_writer_csv = {.extension = ".csv", .encode = encode, .write = write_rows};
